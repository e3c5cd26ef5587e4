//! The names by which ranks compare types.

/// `std::any::type_name`, without what differs between compilers: lifetimes, and the modules of the
/// standard library.
pub(super) fn portable(name: &str) -> String {
    let is_in_path = |c: char| c.is_alphanumeric() || "_:'".contains(c);
    let (mut portable, mut rest) = (String::with_capacity(name.len()), name);
    while let Some(first) = rest.chars().next() {
        let end = rest.find(|c| !is_in_path(c)).unwrap_or(rest.len()).max(first.len_utf8());
        let word;
        (word, rest) = rest.split_at(end);
        if first == '\'' {
            rest = rest.trim_start_matches([',', ' ']);
        } else if ["std::", "core::", "alloc::"].iter().any(|root| word.starts_with(root)) {
            portable.extend(word.rsplit("::").next());
        } else {
            portable.push_str(word);
        }
    }
    portable.replace("<>", "")
}

#[cfg(test)]
mod tests {
    use crate::remote::type_name::portable;

    #[test]
    fn only_what_a_compiler_chooses_is_left_out() {
        for (name, expected) in [
            ("alloc::vec::Vec<(u8, shop::Öl)>", "Vec<(u8, shop::Öl)>"),
            ("std::net::ip::IpAddr", "IpAddr"),
            ("core::net::ip_addr::IpAddr", "IpAddr"),
            ("alloc::borrow::Cow<'_, str>", "Cow<str>"),
            ("shop::Order<'_>", "shop::Order"),
            ("hardcore::Fan", "hardcore::Fan"),
        ] {
            assert_eq!(portable(name), expected);
        }
    }
}
