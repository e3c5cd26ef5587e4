//! Drives a headless Chromium through the `chromedriver` on the `PATH`.

use std::io::{self, BufRead, BufReader};
use std::net::{Ipv4Addr, SocketAddr};
use std::process::{Child, Command, Stdio};
use std::thread;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::http::{self, Reply};
use crate::support::until;

pub(crate) const ENTER: char = '\u{e007}';
pub(crate) const ESCAPE: char = '\u{e00c}';

/// The field in which the protocol names an element.
const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";

pub(crate) struct Browser {
    session: String,
    driver: Driver,
}

struct Driver {
    process: Child,
    address: SocketAddr,
    scratch: TempDir,
}

impl Driver {
    fn start() -> Self {
        let scratch = TempDir::new().unwrap();
        let mut command = Command::new("chromedriver");
        command.arg("--port=0").env("TMPDIR", scratch.path()).stdout(Stdio::piped());
        let mut process = command.spawn().expect("chromedriver is on the PATH");
        let mut output = BufReader::new(process.stdout.take().unwrap());
        let port = (&mut output).lines().find_map(|line| {
            line.unwrap().split_once("successfully on port ")?.1.trim_end_matches('.').parse().ok()
        });
        thread::spawn(move || io::copy(&mut output, &mut io::sink()));
        let address = (Ipv4Addr::LOCALHOST, port.expect("chromedriver reports its port")).into();
        Self { process, address, scratch }
    }

    fn send(&self, method: &str, path: &str, body: &Value) -> Reply {
        let (address, body) = (self.address, body.to_string());
        let head = format!("{method} {path} HTTP/1.1\r\nHost: {address}\r\n");
        http::send(address, format!("{head}Content-Length: {}\r\n\r\n{body}", body.len()))
    }

    /// Chromium refuses to start its sandbox as root. A new directory is owned by its maker.
    fn is_root(&self) -> bool {
        #[cfg(unix)]
        return std::os::unix::fs::MetadataExt::uid(&self.scratch.path().metadata().unwrap()) == 0;
        #[cfg(not(unix))]
        false
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

impl Browser {
    pub(crate) fn open(url: &str) -> Self {
        let driver = Driver::start();
        let mut args = vec![
            "--headless",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-gpu",
            "--disable-quic",
            "--disable-sync",
            "--no-first-run",
            "--window-size=1400,900",
        ];
        args.extend(driver.is_root().then_some("--no-sandbox"));
        let wanted = json!({ "alwaysMatch": { "goog:chromeOptions": { "args": args } } });
        let reply = driver.send("POST", "/session", &json!({ "capabilities": wanted }));
        assert_eq!(reply.status, 200, "{}", reply.body);
        let session = format!("/session/{}", reply.json()["value"]["sessionId"].as_str().unwrap());
        let browser = Self { session, driver };
        browser.visit(url);
        browser
    }

    pub(crate) fn visit(&self, url: &str) {
        self.command("url", &json!({ "url": url })).unwrap();
    }

    pub(crate) fn reload(&self) {
        self.command("refresh", &json!({})).unwrap();
    }

    fn command(&self, name: &str, body: &Value) -> Result<Value, Value> {
        let reply = self.driver.send("POST", &format!("{}/{name}", self.session), body);
        let value = reply.json()["value"].take();
        if reply.status == 200 { Ok(value) } else { Err(value) }
    }

    pub(crate) fn evaluate(&self, expression: &str) -> Value {
        let script = json!({ "script": format!("return {expression}"), "args": [] });
        self.command("execute/sync", &script).unwrap()
    }

    /// The visible text of the first element that matches.
    pub(crate) fn text(&self, selector: &str) -> String {
        let text = self.evaluate(&format!("document.querySelector({selector:?})?.innerText ?? ''"));
        text.as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub(crate) fn sees(&self, selector: &str, text: &str) {
        until(&format!("{selector} shows {text:?}"), || self.text(selector).contains(text));
    }

    /// Clicks the link or button with this text, once a user could. The pointer then goes aside.
    #[track_caller]
    pub(crate) fn click(&self, text: &str) {
        let path = format!("//*[self::a or self::button][.='{text}' or @aria-label='{text}']");
        until(&format!("{text:?} can be clicked"), || {
            let found = self.command("element", &json!({ "using": "xpath", "value": path }));
            // The driver's own scrolling would leave it under the page's header.
            let script = "arguments[0].scrollIntoView({ block: 'nearest' })";
            let scroll = |it: &Value| {
                self.command("execute/sync", &json!({ "script": script, "args": [it] }))
            };
            let found = found.inspect(|found| drop(scroll(found)));
            let id = found.map(|found| found[ELEMENT].as_str().unwrap().to_owned());
            id.and_then(|id| self.command(&format!("element/{id}/click"), &json!({}))).is_ok()
        });
        self.point_at("h1");
    }

    pub(crate) fn point_at(&self, selector: &str) {
        let origin = self.evaluate(&format!("document.querySelector({selector:?})"));
        let motion =
            json!({ "type": "pointerMove", "origin": origin, "x": 0, "y": 0, "duration": 0 });
        let mouse = json!({ "type": "pointer", "id": "mouse", "actions": [motion] });
        self.command("actions", &json!({ "actions": [mouse] })).unwrap();
    }

    /// Has the page ask the program now, and not in a second.
    pub(crate) fn hurry(&self) {
        self.evaluate("dispatchEvent(new Event('refresh'))");
    }

    pub(crate) fn press(&self, keys: &str) {
        let stroke = |key| ["keyDown", "keyUp"].map(|kind| json!({ "type": kind, "value": key }));
        let strokes: Vec<_> = keys.chars().flat_map(stroke).collect();
        let keyboard = json!({ "type": "key", "id": "keyboard", "actions": strokes });
        self.command("actions", &json!({ "actions": [keyboard] })).unwrap();
    }

    /// What the page has logged at the level of errors, uncaught ones included.
    pub(crate) fn errors(&self) -> Vec<Value> {
        let log = self.command("se/log", &json!({ "type": "browser" })).unwrap();
        log.as_array().unwrap().iter().filter(|entry| entry["level"] == "SEVERE").cloned().collect()
    }
}

impl Drop for Browser {
    /// Ending the session is what ends Chromium.
    fn drop(&mut self) {
        self.driver.send("DELETE", &self.session, &json!({}));
    }
}
