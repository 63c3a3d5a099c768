//! Generates the header: a section for each module, with its items in their own order.
//!
//! cbindgen sorts by kind of item and expands no macros. So it gets one run of like items at a time,
//! and the functions that come from dualcast's tables are spelled out for it from the same tables.

use std::fs;
use std::mem::discriminant;
use std::path::Path;

use cbindgen::{Builder, Config, DocumentationStyle, Language, Style};
use quote::ToTokens;
use syn::{Attribute, Expr, ExprLit, Item, Lit, Visibility};

/// The modules with exported items. Each may use the types of those before it.
const SECTIONS: &[&str] = &[
    "status",
    "handle",
    "device",
    "array",
    "function",
    "transform",
    "loops",
    "solver_options",
    "solvers",
    "create",
    "elementwise",
    "reduce",
    "truth",
    "contract",
    "view",
    "arrange",
    "index",
    "order",
    "linalg",
    "at",
    "fft",
    "spectral",
    "conv",
    "optim",
    "files",
    "random",
    "sampling",
    "dual",
    "dlpack",
    "ranks",
];

/// The Rust signatures of a table's rows, as src/elementwise.rs exports them.
macro_rules! signatures {
    (unary $($(#[doc = $doc:literal])* $variant:ident $method:ident,)*) => {
        signatures!(rows $($(#[doc = $doc])* $method() = ();)*)
    };
    (binary $($(#[doc = $doc:literal])* $variant:ident $method:ident,)*) => {
        signatures!(rows $($(#[doc = $doc])* $method(other) = ();)*)
    };
    (rows $($(#[doc = $doc:literal])* $method:ident($($operand:ident),*) = $function:expr;)*) => {
        concat!($(
            $("///", $doc, "\n",)*
            "#[unsafe(no_mangle)] pub extern \"C\" fn dc_", stringify!($method), "(x: dc_array",
            $(", ", stringify!($operand), ": dc_array",)*
            ") -> dc_array {}\n",
        )*)
    };
}

fn tables() -> String {
    let rust = [
        dualcast::__unary_functions!(signatures unary),
        dualcast::__binary_functions!(signatures binary),
        dualcast::__composed_functions!(signatures rows),
    ];
    // What Rust's docs call `self` or "this" is `x` here.
    let words = [
        ("self.maximum(low).minimum(high)", "dc_minimum(dc_maximum(x, low), high)"),
        (
            "whose y is this and whose x is `other`",
            "whose ordinate is `x` and whose abscissa is `other`",
        ),
        ("this mask", "the mask `x`"),
        ("this real part", "the real part `x`"),
        (" this ", " `x` "),
        ("self", "x"),
        ("`f32`", "`DC_F32`"),
        ("`f64`", "`DC_F64`"),
    ];
    words.iter().fold(rust.concat(), |text, (rust, c)| text.replace(rust, c))
}

pub fn header() -> String {
    let mut header = include_str!("preamble.h").to_owned();
    for module in SECTIONS {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("src/{module}.rs"));
        let mut source = fs::read_to_string(path).unwrap();
        if *module == "elementwise" {
            source += &tables();
        }
        let syn::File { attrs, items, .. } = syn::parse_file(&source).unwrap();
        let mut items: Vec<Item> = items.into_iter().flat_map(expanded).collect();
        header += &heading(&attrs);
        items.retain(|item| exported_name(item).is_some());
        for run in items.chunk_by(|a, b| {
            matches!(a, Item::Fn(_) | Item::Const(_)) && discriminant(a) == discriminant(b)
        }) {
            header += &format!("\n{}\n", declarations(run).trim());
        }
    }
    header + "\n#ifdef __cplusplus\n}\n#endif\n\n#endif /* DUALCAST_H */\n"
}

/// The signature of each row, if this is a table of `operations!`.
fn expanded(item: Item) -> Vec<Item> {
    let tokens: Vec<String> = match &item {
        Item::Macro(call) if call.mac.path.is_ident("operations") => {
            call.mac.tokens.clone().into_iter().map(|token| token.to_string()).collect()
        }
        _ => return vec![item],
    };
    let signature = |row: &[String]| {
        let arrow = row.iter().position(|token| token == "=")?;
        let (docs, [name, parameters]) = row[..arrow].split_last_chunk()?;
        let docs = docs.strip_suffix(&["unsafe".to_owned()]).unwrap_or(docs);
        let head = "#[unsafe(no_mangle)] pub extern \"C\" fn";
        let text = format!("{} {head} {name}{parameters} -> dc_array {{}}", docs.concat());
        Some(syn::parse_str(&text).unwrap())
    };
    tokens.split(|token| token == ";").filter_map(signature).collect()
}

fn heading(attributes: &[Attribute]) -> String {
    let line = |attribute: &Attribute| match &attribute.meta.require_name_value().ok()?.value {
        Expr::Lit(ExprLit { lit: Lit::Str(text), .. }) => Some(format!(" *{}\n", text.value())),
        _ => None,
    };
    let rule = "-".repeat(97);
    format!(
        "\n/* {rule}\n{} * {} */\n",
        attributes.iter().filter_map(line).collect::<String>(),
        &rule[3..]
    )
}

fn exported_name(item: &Item) -> Option<String> {
    let (visibility, name) = match item {
        Item::Const(item) => (&item.vis, &item.ident),
        Item::Fn(item) => (&item.vis, &item.sig.ident),
        Item::Struct(item) => (&item.vis, &item.ident),
        Item::Type(item) => (&item.vis, &item.ident),
        _ => return None,
    };
    matches!(visibility, Visibility::Public(_)).then(|| name.to_string())
}

fn declarations(items: &[Item]) -> String {
    let mut config = Config {
        language: Language::C,
        style: Style::Both,
        documentation_style: DocumentationStyle::C99,
        no_includes: true,
        usize_is_size_t: true,
        ..Config::default()
    };
    // The typedef is dlpack.h's, and C99 allows no second one.
    for tensor in ["DLManagedTensor", "DLManagedTensorVersioned"] {
        config.export.rename.insert(tensor.into(), format!("struct {tensor}"));
    }
    config.export.include = items.iter().filter_map(exported_name).collect();

    let source = tempfile::Builder::new().suffix(".rs").tempfile().unwrap();
    let tokens = items.iter().map(|item| item.to_token_stream().to_string());
    fs::write(&source, tokens.collect::<String>()).unwrap();
    let mut text = Vec::new();
    Builder::new().with_config(config).with_src(&source).generate().unwrap().write(&mut text);
    String::from_utf8(text).unwrap()
}
