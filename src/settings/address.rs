//! Where a replica is, as a list in code or in a file spells it.

use std::{
    collections::HashSet,
    fmt,
    net::{IpAddr, Ipv6Addr},
};

/// The most addresses in one list.
const MAX_ADDRESSES: usize = 10_000;
/// The longest name that DNS allows.
const MAX_NAME: usize = 253;

/// Where one replica is.
///
/// A list spells it `host:port`, with a name or an IP address as the host. The port may be left out,
/// and `http://` or `https://` may come first. `name=ip:port` is a replica that has a name and is
/// reached at that IP address.
///
/// It is displayed as the `host:port` to connect to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    /// At least one of these two is set.
    pub(crate) name: Option<Box<str>>,
    pub(crate) ip: Option<IpAddr>,
    pub(crate) port: Option<u16>,
    pub(crate) is_https: bool,
}

impl Address {
    /// The name that it was listed or looked up under, which its certificate should bear.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// The URL to connect to. Its scheme is `http`, unless the list says `https`.
    pub fn url(&self) -> String {
        let scheme = if self.is_https { "https" } else { "http" };
        format!("{scheme}://{self}")
    }

    /// The error never quotes `text`, which may hold a password.
    pub(crate) fn parse(text: &str) -> Result<Self, &'static str> {
        let (scheme, rest) = text.split_once("://").unwrap_or(("http", text));
        let is_https = scheme.eq_ignore_ascii_case("https");
        if !is_https && !scheme.eq_ignore_ascii_case("http") {
            return Err("has a scheme other than http and https");
        }
        let rest = rest.strip_suffix('/').unwrap_or(rest);
        if rest.contains(['/', '?', '#', '@']) {
            return Err("has a path, a query or a user name");
        }
        let (alias, rest) = rest
            .split_once('=')
            .map_or((None, rest), |it| (Some(it.0), it.1));
        let (host, port) = match rest.rsplit_once(':') {
            Some((host, port)) if !rest.ends_with(']') => (host, Some(port)),
            _ => (rest, None),
        };
        let ip = match host.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
            Some(inside) => inside.parse::<Ipv6Addr>().ok().map(IpAddr::V6),
            None => host.parse().ok().map(IpAddr::V4),
        };
        let name = if ip.is_some() { alias } else { Some(host) };
        if !name.is_none_or(is_name) || (alias.is_some() && ip.is_none()) {
            return Err("is not of the form `host:port` or `[IPv6 address]:port`");
        }
        let parse_port = |port: &str| port.parse().ok().filter(|&port| port != 0);
        let port = port.map(|it| parse_port(it).ok_or("has a port that is not from 1 to 65535"));
        Ok(Self {
            name: name.map(|name| name.to_ascii_lowercase().into()),
            ip,
            port: port.transpose()?,
            is_https,
        })
    }

    /// Reads a whole list, and leaves out repeats. The error goes after "the list".
    pub(crate) fn parse_all(
        texts: impl IntoIterator<Item: AsRef<str>>,
    ) -> Result<Vec<Self>, String> {
        let (mut seen, mut addresses) = (HashSet::new(), Vec::new());
        for (text, number) in texts.into_iter().zip(1..) {
            let text = text.as_ref().trim();
            if number > MAX_ADDRESSES {
                return Err(format!("must have at most {MAX_ADDRESSES} addresses"));
            } else if text.is_empty() {
                continue;
            }
            let address = Self::parse(text)
                .map_err(|why| format!("must hold only addresses, and number {number} {why}"))?;
            if seen.insert(address.to_string()) {
                addresses.push(address);
            }
        }
        match addresses.is_empty() {
            true => Err("must not be empty".into()),
            false => Ok(addresses),
        }
    }
}

/// A last label of digits would make a URL read the name as a mistyped IP address.
fn is_name(text: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_');
    let mut labels = text.strip_suffix('.').unwrap_or(text).rsplit('.');
    let is_number = |label: &str| label.bytes().all(|byte| byte.is_ascii_digit());
    text.len() <= MAX_NAME
        && !labels.clone().next().is_some_and(is_number)
        && labels.all(|label| !label.is_empty() && label.bytes().all(is_allowed))
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.ip {
            Some(IpAddr::V4(ip)) => write!(f, "{ip}")?,
            Some(IpAddr::V6(ip)) => write!(f, "[{ip}]")?,
            None => f.write_str(self.name().unwrap_or_default())?,
        }
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}
