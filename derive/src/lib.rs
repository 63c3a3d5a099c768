//! The `Tree` derive macro. Use it through `dualcast`, which documents it.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Attribute, Data, DeriveInput, Error, Fields, Ident, LitStr, Member, Result, Type};

#[expect(missing_docs, reason = "the re-export has them, so that their examples can run")]
#[proc_macro_derive(Tree, attributes(tree))]
pub fn derive_tree(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    let input = syn::parse_macro_input!(input as DeriveInput);
    implement(&input).unwrap_or_else(Error::into_compile_error).into()
}

fn implement(input: &DeriveInput) -> Result<TokenStream> {
    let variants = variants(input)?;
    let (visits, rebuilds) =
        (variants.iter().map(Variant::visit), variants.iter().map(Variant::rebuild));

    let mut generics = input.generics.clone();
    let bounds = variants.iter().flat_map(|variant| &variant.fields).filter_map(|f| f.bound(input));
    generics.make_where_clause().predicates.extend(bounds);
    let (parameters, arguments, bounds) = generics.split_for_impl();

    let name = &input.ident;
    Ok(quote! {
        #[automatically_derived]
        impl #parameters ::dualcast::Tree for #name #arguments #bounds {
            fn visit(&self, __visitor: &mut ::dualcast::Visitor) {
                match *self { #(#visits)* }
            }

            fn rebuild(
                &self,
                __replace: &mut dyn ::core::ops::FnMut(&::dualcast::Array) -> ::dualcast::Array,
            ) -> Self {
                match *self { #(#rebuilds)* }
            }
        }
    })
}

fn variants(input: &DeriveInput) -> Result<Vec<Variant<'_>>> {
    refuse_options(&input.attrs)?;
    match &input.data {
        Data::Struct(data) => Ok(vec![Variant::new(None, &data.fields)?]),
        Data::Enum(data) => (data.variants.iter())
            .map(|variant| {
                refuse_options(&variant.attrs)?;
                Variant::new(Some(&variant.ident), &variant.fields)
            })
            .collect(),
        Data::Union(data) => {
            Err(Error::new(data.union_token.span, "a union cannot be a tree: use an enum"))
        }
    }
}

fn options(attributes: &[Attribute]) -> impl Iterator<Item = &Attribute> {
    attributes.iter().filter(|attribute| attribute.path().is_ident("tree"))
}

fn refuse_options(attributes: &[Attribute]) -> Result<()> {
    match options(attributes).next() {
        Some(option) => Err(Error::new_spanned(option, "`#[tree(...)]` belongs on a field")),
        None => Ok(()),
    }
}

/// One variant of an enum, or a struct, whose only variant has no name.
struct Variant<'a> {
    name: Option<&'a Ident>,
    fields: Vec<Field<'a>>,
}

impl<'a> Variant<'a> {
    fn new(name: Option<&'a Ident>, fields: &'a Fields) -> Result<Self> {
        let field = |(index, (field, member)): (usize, (&'a syn::Field, Member))| {
            let binding = format_ident!("__field{index}", span = blame(&field.ty));
            let (role, name) = settings(&field.attrs)?;
            Ok(Field { member, name, binding, ty: &field.ty, role })
        };
        let fields = fields.iter().zip(fields.members()).enumerate().map(field);
        Ok(Self { name, fields: fields.collect::<Result<_>>()? })
    }

    /// A pattern or a value of this variant. Braces serve all kinds: `Self { 0: a }`, `Self {}`.
    fn with(&self, part: impl Fn(&Field<'a>) -> TokenStream) -> TokenStream {
        let (name, parts) = (self.name.iter(), self.fields.iter().map(part));
        let members = self.fields.iter().map(|field| &field.member);
        quote!(Self #(::#name)* { #(#members: #parts),* })
    }

    fn pattern(&self) -> TokenStream {
        self.with(|Field { binding, .. }| quote!(ref #binding))
    }

    fn visit(&self) -> TokenStream {
        let (pattern, visits) = (self.pattern(), self.fields.iter().map(Field::visit));
        match self.name.map(|name| name.unraw().to_string()) {
            Some(name) => {
                quote!(#pattern => __visitor.variant(#name, |__visitor| { #(#visits)* }),)
            }
            None => quote!(#pattern => { #(#visits)* }),
        }
    }

    fn rebuild(&self) -> TokenStream {
        let (pattern, value) = (self.pattern(), self.with(Field::rebuild));
        quote!(#pattern => #value,)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Trained,
    Frozen,
    Constant,
}

/// A field's role, and any other name that it is given.
fn settings(attributes: &[Attribute]) -> Result<(Role, Option<String>)> {
    let (mut role, mut name) = (Role::Trained, None);
    for option in options(attributes) {
        option.parse_nested_meta(|word| {
            match word.path.get_ident().map(Ident::to_string).as_deref() {
                Some("frozen") if role == Role::Trained => role = Role::Frozen,
                Some("constant") if role == Role::Trained => role = Role::Constant,
                Some("rename") if name.is_none() => {
                    name = Some(word.value()?.parse::<LitStr>()?.value())
                }
                _ => {
                    let remedy = "a field takes either `#[tree(frozen)]`, for arrays that are not \
                                  trained, or `#[tree(constant)]`, for a value without arrays; and \
                                  `#[tree(rename = \"name\")]`";
                    return Err(Error::new_spanned(option, remedy));
                }
            }
            Ok(())
        })?;
    }
    Ok((role, name))
}

struct Field<'a> {
    member: Member,
    name: Option<String>,
    binding: Ident,
    ty: &'a Type,
    role: Role,
}

impl Field<'_> {
    fn visit(&self) -> TokenStream {
        let binding = &self.binding;
        let name = self.name.clone().unwrap_or_else(|| match &self.member {
            Member::Named(name) => name.unraw().to_string(),
            Member::Unnamed(position) => position.index.to_string(),
        });
        match self.role {
            Role::Trained => quote!(__visitor.field(#name, #binding);),
            Role::Frozen => quote!(__visitor.frozen(#name, #binding);),
            Role::Constant => quote!(__visitor.constant(#binding);),
        }
    }

    fn rebuild(&self) -> TokenStream {
        let binding = &self.binding;
        match self.role {
            Role::Constant => quote!(::core::clone::Clone::clone(#binding)),
            _ => quote!(::dualcast::Tree::rebuild(#binding, __replace)),
        }
    }

    /// What a generic field must meet. The bound is on its type and not on the parameters, so that
    /// `BTreeMap<K, Array>` and `O::State` work. A field that recurses would make it circular.
    fn bound(&self, input: &DeriveInput) -> Option<syn::WherePredicate> {
        let ty = self.ty;
        let has = |name: &Ident| mentions(ty.to_token_stream(), name);
        let is_generic = input.generics.type_params().any(|parameter| has(&parameter.ident));
        let bound = match self.role {
            _ if !is_generic => return None,
            Role::Constant => quote! {
                ::core::clone::Clone + ::core::cmp::PartialEq
                    + ::core::marker::Send + ::core::marker::Sync + 'static
            },
            _ if has(&input.ident) || has(&format_ident!("Self")) => return None,
            _ => quote_spanned!(blame(ty)=> ::dualcast::Tree),
        };
        Some(syn::parse_quote!(#ty: #bound))
    }
}

/// A span that makes the compiler point at a field's type when it lacks a trait.
fn blame(ty: &Type) -> Span {
    Span::call_site().located_at(ty.span())
}

/// Whether `tokens` hold `name`, other than after `::`, where it is some other item's.
fn mentions(tokens: TokenStream, name: &Ident) -> bool {
    let mut follows_colon = false;
    tokens.into_iter().any(|token| {
        let is_colon = matches!(&token, TokenTree::Punct(mark) if mark.as_char() == ':');
        let is_qualified = std::mem::replace(&mut follows_colon, is_colon);
        match token {
            TokenTree::Ident(word) => !is_qualified && word == *name,
            TokenTree::Group(group) => mentions(group.stream(), name),
            _ => false,
        }
    })
}
