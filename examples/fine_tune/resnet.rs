//! ResNet-18, with the leaf names that timm and torchvision give it.

use dualcast::nn::{BatchNorm, Conv, Sliding, max_pool};
use dualcast::*;

pub const FEATURES: usize = 512;

#[derive(Clone, Tree)]
struct Block {
    conv1: Conv,
    bn1: BatchNorm,
    conv2: Conv,
    bn2: BatchNorm,
    downsample: Option<(Conv, BatchNorm)>,
}

/// All but the classifier.
#[derive(Clone, Tree)]
pub struct Trunk {
    conv1: Conv,
    bn1: BatchNorm,
    layer1: [Block; 2],
    layer2: [Block; 2],
    layer3: [Block; 2],
    layer4: [Block; 2],
}

/// A convolution and the batch norm after it. In training, that takes in the batch's statistics.
fn normalised(conv: &Conv, norm: &mut BatchNorm, x: &Array, trains: bool) -> Array {
    if !trains {
        return norm.apply(&conv.apply(x));
    }
    let y;
    (y, *norm) = norm.train(&conv.apply(x));
    y
}

impl Trunk {
    pub fn new(key: &Key, dtype: DType, device: &Device) -> Self {
        let mut count = 0;
        let mut layer = |inputs, outputs, size: usize, stride: usize| {
            count += 1;
            let sliding = Sliding::default().stride(stride).padding(size / 2);
            let conv =
                Conv::new(&key.fold_in(count), inputs, outputs, [size; 2], sliding, dtype, device);
            (Conv { bias: None, ..conv }, BatchNorm::new(outputs, dtype, device))
        };
        let (conv1, bn1) = layer(3, 64, 7, 2);
        let mut block = |inputs, width| {
            let ((conv1, bn1), (conv2, bn2)) =
                (layer(inputs, width, 3, width / inputs), layer(width, width, 3, 1));
            let downsample = (inputs != width).then(|| layer(inputs, width, 1, 2));
            Block { conv1, bn1, conv2, bn2, downsample }
        };
        let [layer1, layer2, layer3, layer4] = [(64, 64), (64, 128), (128, 256), (256, FEATURES)]
            .map(|(inputs, width)| [block(inputs, width), block(width, width)]);
        Self { conv1, bn1, layer1, layer2, layer3, layer4 }
    }

    /// The features of pictures of shape `[count, height, width, 3]`, and the trunk after seeing them.
    pub fn features(&self, pictures: &Array, trains: bool) -> (Array, Self) {
        let mut next = self.clone();
        let stem = normalised(&next.conv1, &mut next.bn1, pictures, trains).relu();
        let mut x = max_pool(&stem, [3, 3], &Sliding::default().stride(2).padding(1));
        let Self { layer1, layer2, layer3, layer4, .. } = &mut next;
        for Block { conv1, bn1, conv2, bn2, downsample } in
            [layer1, layer2, layer3, layer4].into_iter().flatten()
        {
            let y = normalised(conv2, bn2, &normalised(conv1, bn1, &x, trains).relu(), trains);
            let shortcut =
                downsample.as_mut().map(|(conv, norm)| normalised(conv, norm, &x, trains));
            x = (y + shortcut.unwrap_or(x)).relu();
        }
        (x.mean_axes([1, 2]), next)
    }
}
