//! The derive macro of `allhands::AnyBitPattern`. Bytemuck's own writes paths that start at `::bytemuck`, which a crate
//! that depends on allhands alone does not have.

use proc_macro::TokenStream;
use quote::quote;
use syn::{Data, DeriveInput, Field, LitStr, Path, Type, parse_macro_input, parse_quote};

/// Lets calls move a struct as plain bytes. It must be `Copy`, and each field must be an `AnyBitPattern` type or an
/// array of one. It may have padding.
#[proc_macro_derive(AnyBitPattern, attributes(bytemuck))]
pub fn derive_any_bit_pattern(input: TokenStream) -> TokenStream {
    implement(parse_macro_input!(input)).unwrap_or_else(|error| error.into_compile_error().into())
}

fn implement(mut input: DeriveInput) -> syn::Result<TokenStream> {
    let (bytemuck, name) = (bytemuck_path(&input)?, &input.ident);
    let fields: Vec<&Field> = match &input.data {
        Data::Struct(data) => data.fields.iter().collect(),
        // Reading a field of a union is unsafe anyway.
        Data::Union(_) => Vec::new(),
        Data::Enum(_) => {
            return Err(syn::Error::new(name.span(), "not every pattern of bits is an enum; send an integer instead"));
        }
    };
    for field in fields {
        let element = innermost(&field.ty);
        input.generics.make_where_clause().predicates.push(parse_quote!(#element: #bytemuck::AnyBitPattern));
    }
    input.generics.make_where_clause().predicates.push(parse_quote!(Self: ::core::marker::Copy + 'static));
    let (parameters, arguments, bounds) = input.generics.split_for_impl();
    // Both are sound, since the bounds say of every field what they say of the whole.
    let implementations = quote! {
        unsafe impl #parameters #bytemuck::Zeroable for #name #arguments #bounds {}
        unsafe impl #parameters #bytemuck::AnyBitPattern for #name #arguments #bounds {}
    };
    Ok(implementations.into())
}

/// Bytemuck knows arrays only of some lengths, and only of types without padding.
fn innermost(field: &Type) -> &Type {
    match field {
        Type::Array(array) => innermost(&array.elem),
        Type::Group(group) => innermost(&group.elem),
        other => other,
    }
}

/// A crate that has renamed allhands says where to look as bytemuck has it: `#[bytemuck(crate = "path")]`.
fn bytemuck_path(input: &DeriveInput) -> syn::Result<Path> {
    let mut path = parse_quote!(::allhands::bytemuck);
    for attribute in input.attrs.iter().filter(|attribute| attribute.path().is_ident("bytemuck")) {
        attribute.parse_nested_meta(|entry| {
            path = entry.value()?.parse::<LitStr>()?.parse()?;
            Ok(())
        })?;
    }
    Ok(path)
}
