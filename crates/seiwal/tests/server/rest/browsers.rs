//! A web page can neither read nor change anything, and users' text stays text.

use super::start;

#[test]
fn web_pages_are_kept_out() {
    let (_rig, curl) = start(&["--advertise=node.localhost"]);
    curl.put("/t/r/f:q", "raw", "secret").expect(200, &[]);
    let pages = [
        ("Origin: http://page.example", "web pages"),
        ("Origin: null", "web pages"),
        ("Sec-Fetch-Site: cross-site", "web pages"),
        ("Sec-Fetch-Site: same-site", "web pages"),
        ("Host: rebound.example:8080", "rebound.example"),
        ("Host: other.localhost", "--advertise"),
        ("Host: localhost.rebound.example", "Host"),
        ("Host: 127.0.0.1.rebound.example:8080", "Host"),
    ];
    for (header, word) in pages {
        curl.run("/t/r/f:q", &["-H", header], None).expect(403, &[word]);
        // Neither needs a page to ask first.
        curl.run("/t/r/f:q", &["-H", header, "-HContent-Type:"], Some(b"changed")).expect(403, &[word]);
        curl.run("/namespaces/n", &["-H", header, "-XPOST"], None).expect(403, &[word]);
        let preflight = curl.run("/t/schema", &["-H", header, "-XOPTIONS"], None).expect(403, &[word]);
        assert_eq!(preflight.header("Access-Control-Allow-Origin"), None);
    }
    for header in [
        "Host: localhost:8080",
        "Host: Node.localhost:8080",
        "Host: [::1]:8080",
        "Host: [::1]",
        "Sec-Fetch-Site: none",
        "Sec-Fetch-Mode: cors",
    ] {
        let answer = curl.run("/t/r/f:q", &["-H", header], None).expect(200, &["secret"]);
        assert_eq!(answer.header("X-Content-Type-Options"), Some("nosniff"));
        assert_eq!(answer.header("Cross-Origin-Resource-Policy"), Some("same-origin"));
    }
    curl.get("/namespaces/n", "json").expect(404, &["no namespace"]);
}

#[test]
fn users_text_stays_text() {
    let (_rig, curl) = start(&[]);
    let text = "\"/><script>&amp;\r\n'é";
    let set = |key: &str, value: &str| {
        let schema = serde_json::json!({ key: value, "ColumnSchema": [{ "name": "f" }] });
        curl.put("/t/schema", "json", schema.to_string()).expect(201, &[]);
    };
    set("NOTE", text);
    let xml = curl.get("/t/schema", "xml").expect(200, &["&quot;/&gt;&lt;script&gt;&amp;amp;&#13;&#10;"]);
    curl.put("/u/schema", "xml", xml.body).expect(201, &[]);
    assert_eq!(curl.get("/u/schema", "json").json()["NOTE"], text);

    for (key, value) in [(text, "v"), ("xmlns", "http://www.w3.org/1999/xhtml"), ("NOTE", "\u{1}")] {
        set(key, value);
        curl.get("/t/schema", "xml").expect(406, &["XML cannot hold"]);
        assert_eq!(curl.get("/t/schema", "json").json()[key], value);
    }
    let error = curl.get("/%3Cscript%3E%0D%0AX-Own:1/schema", "any").expect(404, &["no table"]);
    assert_eq!((error.header("Content-Type"), error.header("X-Own")), (Some("text/plain"), None));
}
