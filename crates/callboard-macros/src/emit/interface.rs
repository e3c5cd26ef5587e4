//! `#[interface]`, and `#[actor]` on the `impl` of one.
//!
//! Beside each method the trait gains a hidden function that submits a call of it, and `#[actor]`
//! writes that. The interface's reference carries a table of one actor type's.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::{Generics, ImplItem, ItemImpl, ItemTrait, Path, TraitItem};

use super::{at, bounds, call, carried, reference};
use crate::parse::{Actor, Call, Interface, has_arguments};
use crate::tokens::replace_self;

/// If either attribute is missing, the compiler shows this name.
fn submitter(call: &Call) -> Ident {
    let (name, span) = (call.name.unraw(), at(call.name.span()));
    format_ident!("{name}_needs_interface_on_the_trait_and_actor_on_the_impl", span = span)
}

/// Its signature. `actor` has any type, since it may be the actor's own reference or an interface's.
fn signature(krate: &TokenStream, call: &Call) -> TokenStream {
    let (name, handle) = (submitter(call), call::handle(krate, call));
    let names = call.arguments.iter().map(|it| &it.name);
    let types = call.arguments.iter().map(|it| &it.ty);
    quote_spanned! {at(call.name.span())=>
        fn #name<__I>(__actor: &#krate::ActorRef<__I>, #(#names: #types),*) -> #handle
    }
}

fn conditions(call: &Call) -> TokenStream {
    let conditions = call.attributes.iter().filter(|it| it.path().is_ident("cfg"));
    quote!(#(#conditions)*)
}

/// Adds the hidden functions to `definition`, and returns the reference type.
pub(crate) fn interface(interface: &Interface, definition: &mut ItemTrait) -> TokenStream {
    let Interface { krate, visibility, name, calls, .. } = interface;
    for call in calls {
        let (conditions, signature) = (conditions(call), signature(krate, call));
        let item = quote!(#conditions #[doc(hidden)] #[allow(clippy::too_many_arguments)] #signature where Self: Sized;);
        definition.items.push(TraitItem::Verbatim(item));
    }

    let generics = bounds::with_sendable_parameters(&interface.generics);
    let types: Vec<_> = generics.type_params().map(|it| &it.ident).collect();
    let needs = generics.where_clause.iter().flat_map(|it| &it.predicates);
    let (needs, declared) = (quote!(#(#needs,)*), quote!(#(#types,)*));
    let reference = format_ident!("{name}Ref");
    let (this, private) = (quote!(#reference<#declared>), quote!(#krate::__private));
    let (inner, marker) = (quote!(#krate::ActorRef<#this>), quote!(::core::marker::PhantomData));
    let standard = reference::standard_traits(&declared, &this, &inner);

    let (mut fields, mut entries, mut methods) = (quote!(), quote!(), quote!());
    for call in calls {
        let (method, submitter, handle) = (&call.name, submitter(call), call::handle(krate, call));
        let (conditions, attributes) = (conditions(call), carried(&call.attributes));
        let names: Vec<_> = call.arguments.iter().map(|it| &it.name).collect();
        let types: Vec<_> = call.arguments.iter().map(|it| &it.ty).collect();
        fields.extend(quote!(#conditions #method: fn(&#inner, #(#types),*) -> #handle,));
        entries.extend(quote!(#conditions #method: <__A as #name<#declared>>::#submitter,));
        methods.extend(quote_spanned! {at(method.span())=>
            #conditions #attributes
            pub fn #method(&self, #(#names: #types),*) -> #handle {
                (#private::methods::<__Methods<#declared>, _>(&self.0).#method)(&self.0, #(#names),*)
            }
        });
    }

    let name_text = name.unraw();
    let docs = format!(
        "A reference to any actor that implements `{name_text}`. Make one with `into`, from an \
         actor's reference or a pool.\n\n\
         Each method submits a call at once, and returns its handle."
    );
    let unfit = format!("`{{Self}}` is not an actor that implements `{name_text}`");
    let advice = format!("write `#[callboard::actor] impl {name_text} for {{Self}} {{{{ .. }}}}`");
    quote_spanned! {Span::mixed_site()=>
        #[doc = #docs]
        #[must_use = "an actor stops when its last reference is dropped"]
        #visibility struct #reference<#declared>(#inner, #marker<fn(#declared)>);

        #standard

        const _: () = {
            #[allow(non_snake_case, clippy::type_complexity)]
            struct __Methods<#declared> where #needs {
                #fields
                __marker: #marker<fn(#declared)>,
            }

            #[diagnostic::on_unimplemented(message = #unfit, note = #advice)]
            trait __Convert<#declared>: ::core::marker::Sized {
                fn convert(actor: &#krate::ActorRef<Self>) -> #inner;
            }

            #[diagnostic::do_not_recommend]
            impl<#declared __A> __Convert<#declared> for __A
            where
                __A: #krate::__private::LocalActor + #name<#declared>,
                #needs
            {
                fn convert(actor: &#krate::ActorRef<Self>) -> #inner {
                    let methods: &__Methods<#declared> =
                        const { &__Methods { #entries __marker: #marker } };
                    #private::erase(actor, methods)
                }
            }

            #[diagnostic::do_not_recommend]
            impl<#declared> __Convert<#declared> for #this {
                fn convert(actor: &#inner) -> #inner {
                    ::core::clone::Clone::clone(actor)
                }
            }

            #[automatically_derived]
            impl<#declared __R> ::core::convert::From<__R> for #this
            where
                __R: #private::Reference<Actor: __Convert<#declared>>,
            {
                fn from(actor: __R) -> Self {
                    Self(__Convert::convert(#private::Reference::actor_ref(&actor)), #marker)
                }
            }

            #[automatically_derived]
            impl<#declared> #krate::__private::Callee for #this where #needs {
                type Ref = Self;
            }

            #[allow(rustdoc::broken_intra_doc_links)]
            impl<#declared> #this where #needs {
                #methods
            }
        };
    }
}

/// Adds the hidden functions to `block`, and what they need to its `generics`. Returns the methods
/// that the actor's own reference gains.
pub(super) fn implement(
    actor: &Actor,
    path: &Path,
    block: &mut ItemImpl,
    generics: &mut Generics,
) -> TokenStream {
    let (krate, mut methods) = (&actor.settings.krate, quote!());
    for call in actor.calls.iter().filter(|call| call.generics.params.is_empty()) {
        let needs = bounds::of_call(actor, call).0.where_clause;
        generics
            .make_where_clause()
            .predicates
            .extend(needs.into_iter().flat_map(|it| it.predicates));
        let span = at(call.name.span());
        let body = call::body(actor, call, &quote_spanned!(span=> __actor));
        let signature = signature(krate, call);
        block.items.push(ImplItem::Verbatim(quote!(#signature { #body })));

        let (name, submitter, handle) = (&call.name, submitter(call), call::handle(krate, call));
        let names: Vec<_> = call.arguments.iter().map(|it| &it.name).collect();
        let (types, attributes) =
            (call.arguments.iter().map(|it| &it.ty), carried(&call.attributes));
        methods.extend(quote_spanned! {span=>
            #attributes
            #[allow(dead_code, missing_docs, private_interfaces)]
            pub fn #name(&self, #(#names: #types),*) -> #handle {
                <Self as #path>::#submitter(::core::ops::Deref::deref(self), #(#names),*)
            }
        });
    }
    block.generics = generics.clone();
    // The same actor may implement the trait for other arguments, with the same names.
    if has_arguments(path) { quote!() } else { replace_self(methods, &actor.ty) }
}
