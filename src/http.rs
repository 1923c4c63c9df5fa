//! An HTTP client that goes by a given environment, since the daemon has none of its own.

use std::net::IpAddr;
use std::time::Duration;

use ipnet::IpNet;
use ureq::http::{HeaderMap, Uri};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, Proxy, ProxyProtocol};

use crate::error::{Error, Result};
use crate::model::amounts::{between, parse_duration};
use crate::model::bytes::Bytes;
use crate::model::environment::Environment;

/// A client for `url`, with the usual proxy variables in either case, and the certificates of
/// `SSL_CERT_FILE` and `SSL_CERT_DIR` or else the system's. `timeout` is for a whole exchange.
///
/// Any status is an answer rather than an error, and no redirect is followed.
pub fn agent(environment: &Environment, url: &str, timeout: Option<Duration>) -> Result<Agent> {
    let url: Uri = url.parse().map_err(|_| Error::failed("the url is not valid"))?;
    let proxy = proxy(environment, &url)?;
    let uses_tls = url.scheme_str() == Some("https")
        || proxy.as_ref().is_some_and(|proxy| proxy.protocol() == ProxyProtocol::Https);
    let mut config = Agent::config_builder()
        .user_agent(format!("bgctl/{}", crate::VERSION))
        .http_status_as_error(false)
        .max_redirects(0)
        .timeout_global(timeout)
        .proxy(proxy);
    if uses_tls {
        config = config.tls_config(TlsConfig::builder().root_certs(certificates(environment)?).build());
    }
    Ok(config.build().new_agent())
}

/// Why an exchange failed, without the URL, which may hold a token.
pub fn describe(error: &ureq::Error) -> String {
    match error {
        ureq::Error::BadUri(_) | ureq::Error::Http(_) => "the url or the token is not valid".into(),
        ureq::Error::Timeout(_) => "no answer in time".into(),
        ureq::Error::Io(error) => error.to_string(),
        other => other.to_string(),
    }
}

/// An error page may quote the request.
pub fn redact(text: &str, url: &str, token: Option<&str>) -> String {
    /// A word of a URL or token is taken for a secret from this length on.
    const SECRET_WORD: usize = 10;
    let parsed: Uri = url.parse().unwrap_or_default();
    let wholes = [token, parsed.query(), Some(parsed.path()).filter(|path| path.len() > 1)];
    let words =
        token.into_iter().chain([url]).flat_map(|secret| secret.split([':', '/', '?', '&', '=', '@']));
    let words = words.filter(|word| word.len() >= SECRET_WORD && Some(*word) != parsed.host());
    let secrets = wholes.into_iter().flatten().filter(|secret| !secret.is_empty()).chain(words);
    secrets.fold(text.to_owned(), |text, secret| text.replace(secret, "…"))
}

/// The header holds seconds, or a date.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = headers.get("Retry-After")?.to_str().ok()?;
    let date = || jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(header).ok();
    parse_duration(header).ok().or_else(|| Some(between(jiff::Timestamp::now(), date()?)))
}

/// In lower case, or else in upper case. An empty value is none.
fn variable<'a>(environment: &'a Environment, name: &str) -> Option<&'a Bytes> {
    [name, &name.to_uppercase()]
        .iter()
        .find_map(|name| environment.var(name).filter(|value| !value.0.is_empty()))
}

fn proxy(environment: &Environment, url: &Uri) -> Result<Option<Proxy>> {
    let names = [&format!("{}_proxy", url.scheme_str().unwrap_or("http")), "all_proxy"];
    let Some((name, value)) = names.iter().find_map(|name| Some((name, variable(environment, name)?))) else {
        return Ok(None);
    };
    let host = url.host().unwrap_or_default();
    if variable(environment, "no_proxy").is_some_and(|list| is_exempt(host, &list.lossy())) {
        return Ok(None);
    }
    let invalid = |_| Error::failed(format!("{name} is no HTTP or SOCKS proxy; change it, or set no_proxy"));
    Proxy::new(value.lossy().trim()).map(Some).map_err(invalid)
}

/// `list` holds `*`, domains, addresses and networks.
fn is_exempt(host: &str, list: &str) -> bool {
    let bare = |name: &str| name.trim_matches(['[', ']', '.', '*']).to_ascii_lowercase();
    let host = bare(host);
    list.split([',', ' ']).any(|entry| match host.parse() {
        _ if entry == "*" => true,
        Ok(address) => is_in_network(address, &bare(entry)),
        Err(_) => host.strip_suffix(&bare(entry)).is_some_and(|rest| rest.is_empty() || rest.ends_with('.')),
    })
}

fn is_in_network(address: IpAddr, network: &str) -> bool {
    network.parse() == Ok(address) || network.parse::<IpNet>().is_ok_and(|network| network.contains(&address))
}

fn certificates(environment: &Environment) -> Result<RootCerts> {
    let file = variable(environment, "SSL_CERT_FILE").map(Bytes::as_path);
    let folders = variable(environment, "SSL_CERT_DIR").map(|list| std::env::split_paths(list.as_os_str()));
    let found = match (file, folders) {
        (None, None) => rustls_native_certs::load_native_certs().certs,
        (file, folders) => {
            let in_folders = folders.into_iter().flatten();
            let in_folders =
                in_folders.map(|folder| rustls_native_certs::load_certs_from_paths(None, Some(&folder)));
            in_folders
                .chain([rustls_native_certs::load_certs_from_paths(file, None)])
                .flat_map(|found| found.certs)
                .collect()
        }
    };
    if found.is_empty() {
        return Err(Error::failed(
            "no trusted certificates were found; install ca-certificates, or check SSL_CERT_FILE and SSL_CERT_DIR",
        ));
    }
    Ok(found.iter().map(|certificate| Certificate::from_der(certificate).to_owned()).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_holds_domains_addresses_and_networks() {
        let list = "localhost, .corp.test,Example.test,*.lan,10.0.0.0/8,::1,127.0.0.1,";
        for host in [
            "localhost",
            "corp.test",
            "a.corp.test",
            "a.EXAMPLE.test",
            "x.lan",
            "10.2.3.4",
            "[::1]",
            "127.0.0.1",
        ] {
            assert!(is_exempt(host, list), "{host}");
        }
        for host in ["badexample.test", "example.test.other", "11.0.0.1", "127.0.0.2", "[::2]"] {
            assert!(!is_exempt(host, list), "{host}");
        }
        assert!(is_exempt("any.test", "*"));
    }
}
