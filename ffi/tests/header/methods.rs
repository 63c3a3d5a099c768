//! Finds the public methods of `Array` and `Key` in dualcast's source.

use std::fs;
use std::path::Path;

use quote::ToTokens;
use syn::{ImplItem, Item, Visibility};

/// Each as `Type::method`, but for the rows of the tables, which are exported by the tables.
pub fn public_methods(path: &Path) -> Vec<String> {
    if path.is_dir() {
        let entries = fs::read_dir(path).unwrap();
        return entries.flat_map(|entry| public_methods(&entry.unwrap().path())).collect();
    }
    if path.extension().is_none_or(|extension| extension != "rs") {
        return Vec::new();
    }
    let file = syn::parse_file(&fs::read_to_string(path).unwrap()).unwrap();
    file.items.iter().flat_map(of_item).collect()
}

fn of_item(item: &Item) -> Vec<String> {
    match item {
        Item::Impl(block) if block.trait_.is_none() => {
            let owner = block.self_ty.to_token_stream().to_string();
            let name = |item: &ImplItem| match item {
                ImplItem::Fn(method) if matches!(method.vis, Visibility::Public(_)) => {
                    Some(format!("{owner}::{}", method.sig.ident))
                }
                ImplItem::Macro(call) if !call.mac.path.is_ident("elementwise_methods") => {
                    Some(format!("{owner}::(methods from a macro that is not known here)"))
                }
                _ => None,
            };
            let is_wanted = owner == "Array" || owner == "Key";
            block.items.iter().filter(|_| is_wanted).filter_map(name).collect()
        }
        Item::Macro(item) => {
            let tokens: Vec<String> =
                item.mac.tokens.clone().into_iter().map(|token| token.to_string()).collect();
            let body = item.mac.tokens.to_string();
            let method = |name: &str| format!("Array::{name}");
            match item.ident.as_ref().map(ToString::to_string).as_deref() {
                // Its rows are `all, some = function;`.
                None if item.mac.path.is_ident("reductions") => {
                    let rows = tokens.windows(4).filter(|row| row[1] == "," && row[3] == "=");
                    rows.flat_map(|row| [method(&row[0]), method(&row[2])]).collect()
                }
                Some("elementwise_methods") => {
                    let names = body.split("pub fn ").skip(1).filter(|rest| !rest.starts_with('$'));
                    names.map(|rest| method(rest.split([' ', '(']).next().unwrap())).collect()
                }
                Some(name)
                    if name != "reductions"
                        && (body.contains("impl Array") || body.contains("impl Key")) =>
                {
                    vec![method(&format!("(methods from the macro {name})"))]
                }
                _ => Vec::new(),
            }
        }
        _ => Vec::new(),
    }
}
