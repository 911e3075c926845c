//! `seiwal shell`, from standard input, from a file and at a terminal.

use std::fs;
use std::io::{Read, Write};
use std::process::{Command, Stdio};

use tempfile::tempdir;

use crate::support::{BINARY, Backend, Rig, assert_names, failure_of, seiwal};

/// Commands follow `> `, and the other lines are their output, with runs of spaces as one.
const TRANSCRIPT: &str = r#"
> create_namespace 'shop'
> create 'shop:orders', 'f', {NAME => 'g', VERSIONS => 3, TTL => 'FOREVER'}, SPLITS => ['m']
Created table shop:orders
> list 'shop:.*'; list_namespace_tables 'shop'; exists 'shop:carts'
TABLE
shop:orders
1 row(s)
TABLE
orders
1 row(s)
Table shop:carts does not exist
> put 'shop:orders', 'a1', 'f:q', 'one', 10
> put 'shop:orders', 'a2', 'g:q', 2, 20
> put 'shop:orders', 'a2', 'g:q', 'Zoë', 21
> put 'shop:orders', "z\x00\xff", "f:\t", "\x1b[2J\\", 30
> scan 'shop:orders'
ROW COLUMN+CELL
a1 column=f:q, timestamp=10, value=one
a2 column=g:q, timestamp=21, value=Zo\xC3\xAB
z\x00\xFF column=f:\x09, timestamp=30, value=\x1B[2J\x5C
3 row(s)
> scan 'shop:orders', {REVERSED => true, STARTROW => 'n', STOPROW => 'a1', COLUMNS => ['g'], VERSIONS => 2,
>   TIMERANGE => [0, 21]}
ROW COLUMN+CELL
a2 column=g:q, timestamp=20, value=2
1 row(s)
> scan 'shop:orders', ROWPREFIXFILTER => 'a', FILTER => "ValueFilter(!=, 'binary:one')", LIMIT => 1, TIMESTAMP => 20
ROW COLUMN+CELL
a2 column=g:q, timestamp=20, value=2
1 row(s)
> delete 'shop:orders', 'a2', 'g:q'
> get 'shop:orders', 'a2', 'f', 'g:q'
COLUMN CELL
g:q timestamp=20, value=2
1 row(s)
> incr 'shop:orders', 'n', 'f:n'; incr 'shop:orders', 'n', 'f:n', -5; get_counter 'shop:orders', 'n', 'f:n'
COUNTER VALUE = 1
COUNTER VALUE = -4
COUNTER VALUE = -4
> append 'shop:orders', 'a1', 'f:q', '!'
CURRENT VALUE = one!
> count 'shop:orders', INTERVAL => 3
Current count: 3, row: n
4 row(s)
> deleteall 'shop:orders', {ROWPREFIXFILTER => 'a'}; deleteall 'shop:orders', 'n', 'f'; flush 'shop:orders'
> get 'shop:orders', 'n'; count 'shop:orders'
COLUMN CELL
0 row(s)
1 row(s)
> alter 'shop:orders', {NAME => 'h', VERSIONS => 2}, {'delete' => 'f'}, MAX_FILESIZE => '134217728'
Done.
> put 'shop:orders', 'r', 'h:q', 1; count 'shop:orders'; truncate 'shop:orders'; count 'shop:orders'
1 row(s)
0 row(s)
> disable 'shop:orders'; is_enabled 'shop:orders'; enable 'shop:orders'; is_disabled 'shop:orders'
false
false
"#;

fn run_script(address: &str, script: impl AsRef<[u8]>) -> Result<String, String> {
    let mut command = seiwal(&["shell", "--connect", address]);
    let mut shell = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    shell.stdin.take().unwrap().write_all(script.as_ref()).unwrap();
    let output = shell.wait_with_output().unwrap();
    let squeeze = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n";
    let text = |bytes| String::from_utf8(bytes).unwrap().lines().map(squeeze).collect();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

pub(super) fn everyday_commands_work(address: &str) {
    let (script, expected): (Vec<_>, Vec<_>) =
        TRANSCRIPT.trim_start().split_inclusive('\n').partition(|line| line.starts_with("> "));
    let script: String = script.iter().map(|line| &line[2..]).collect();
    assert_eq!(run_script(address, script).unwrap_or_else(|error| panic!("{error}")), expected.concat());

    let described = run_script(address, "describe 'shop:orders'").unwrap();
    assert_names(
        &described,
        &["is ENABLED", "MAX_FILESIZE => '134217728'", "{NAME => 'g', ", "VERSIONS => '2'", "2 row(s)"],
    );
    // What it prints of the families makes the same again.
    let families = |text: &str| text.lines().filter(|line| line.starts_with("{NAME")).collect::<Vec<_>>().join(", ");
    let copy = run_script(address, format!("create 'copy', {}\ndescribe 'copy'", families(&described))).unwrap();
    assert_eq!(families(&copy), families(&described));

    for (script, words) in [
        ("drop 'shop:orders'", &["line 1", "not disabled"][..]),
        ("\n# nothing\nget 'nowhere', 'r'\ndisable 'copy'", &["line 3", "get", "no table nowhere"]),
        ("put 'copy', 'r', 'x:q', 'v'", &["family"]),
        ("scan 'copy', {LIMT => 1}", &["LIMT"]),
        ("create 'typo', {NAME => 'f', VERSION => 3}", &["VERSION is not known"]),
        ("put 'copy', 'r', 'g:q'", &["the value is missing"]),
        ("list\nput 'copy', 'r\nlist", &["line 2", "closing quote"]),
        ("frobnicate", &["frobnicate", "help"]),
    ] {
        assert_names(run_script(address, script).unwrap_err(), words);
    }
    assert_eq!(run_script(address, "is_enabled 'copy'\nexit\nnonsense").unwrap(), "true\n");
    run_script(address, "disable 'shop:orders'; drop 'shop:orders'; drop_namespace 'shop'").unwrap();
}

#[test]
fn a_file_saved_on_windows_runs_or_is_named() {
    let (rig, dir) = (Rig::start(Backend::Embedded), tempdir().unwrap());
    let (path, address) = (dir.path().join("script.txt"), rig.node.rpc_address().to_string());
    let mut shell = seiwal(&["shell", "--connect", &address, path.to_str().unwrap()]);
    assert_names(failure_of(&mut shell), &["script.txt"]);
    fs::write(&path, "\u{feff}create 't', 'f'\r\n\r\nput 't', 'r', 'f:q',\r\n  'v', 5\r\nget 't', 'r'").unwrap();
    assert_names(seiwal_testkit::run(&mut shell).unwrap(), &["timestamp=5, value=v\n"]);
    fs::write(&path, b"\xFF\xFEl\0i\0s\0t\0").unwrap();
    assert_names(failure_of(&mut shell), &["UTF-16"]);
}

/// `script`, of util-linux, gives it a terminal.
#[test]
fn at_a_terminal_it_completes_remembers_and_outlives_errors() {
    let (rig, home) = (Rig::start(Backend::Embedded), tempdir().unwrap());
    rig.create("customers").fill(0..3);
    let converse = |turns: &[(&str, &str)]| {
        let mut command = Command::new("timeout");
        command.args(["120", "script", "--quiet", "--return", "--command", r#""$SEIWAL" shell"#, "/dev/null"]);
        command.env("SEIWAL", BINARY).env("SEIWAL_CONNECT", rig.node.rpc_address().to_string());
        command.env("HOME", home.path()).env("TERM", "xterm").env("SHELL", "/bin/sh");
        let mut terminal = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (mut keys, mut screen) = (terminal.stdin.take().unwrap(), terminal.stdout.take().unwrap());
        let mut await_text = |wanted: &str| {
            let (mut seen, mut byte) = (Vec::new(), [0]);
            while !seen.ends_with(wanted.as_bytes()) {
                assert!(screen.read(&mut byte).unwrap() > 0, "no {wanted:?} in {}", seen.escape_ascii());
                seen.push(byte[0]);
            }
        };
        for (typed, answer) in turns.iter().chain([&("exit\r", "")]) {
            await_text("seiwal> ");
            keys.write_all(typed.as_bytes()).unwrap();
            await_text(answer);
        }
        assert!(terminal.wait().unwrap().success());
    };
    converse(&[
        ("get 'nowhere', 'r'\r", "no table nowhere"),
        ("help 'incr'\r", "Adds to a counter"),
        ("cou\t 'cu\t', LIM\t => 2\r", "2 row(s)"),
    ]);
    // Up, past the last `exit`.
    converse(&[("\x1b[A\x1b[A\r", "2 row(s)")]);
}
