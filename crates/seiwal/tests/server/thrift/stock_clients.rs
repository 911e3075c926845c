//! Unmodified clients get from our ports what they get from HBase's own gateways in front of the same node.

use std::net::SocketAddrV4;
use std::process::Command;
use std::sync::LazyLock;

use seiwal_testkit::{GatewayKind, JavaClient, Python, Tools, Tuning, run};

use crate::support::{Backend, Rig};

const PROGRAMS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/thrift");
const DIALECTS: [[&str; 2]; 4] =
    [["buffered", "binary"], ["framed", "compact"], ["framed", "binary"], ["buffered", "compact"]];

static JAVA: LazyLock<JavaClient> = LazyLock::new(|| JavaClient::compile_with_tools(PROGRAMS).unwrap());

fn transcript(mut program: Command, address: SocketAddrV4, dialect: [&str; 2]) -> Vec<String> {
    let printed = run(program.arg(address.to_string()).args(dialect)).unwrap();
    assert!(printed.ends_with("\ndone\n"), "{printed}");
    printed.lines().map(str::to_owned).collect()
}

fn compare(program: impl Fn() -> Command, stock: SocketAddrV4, ours: SocketAddrV4, dialects: &[[&str; 2]]) {
    let expected = transcript(program(), stock, DIALECTS[0]);
    for &dialect in dialects {
        let found = transcript(program(), ours, dialect);
        let different = expected.iter().zip(&found).filter(|(expected, found)| expected != found);
        let report: Vec<_> = different.map(|(expected, found)| format!("HBase  {expected}\nSeiwal {found}")).collect();
        assert!(report.is_empty(), "with {dialect:?}:\n{}", report.join("\n"));
    }
}

#[test]
fn happybase_and_java_get_the_answers_of_hbases_thrift_1() {
    let (rig, python) = (Rig::start(Backend::Embedded), Python::with_happybase().unwrap());
    let tools = Tools::new(&rig.node.quorum(), Tuning::FastStart).unwrap();
    let (stock, ours) = (tools.gateway(GatewayKind::Thrift, &[]).unwrap(), rig.node.thrift_address());
    compare(|| python.command(format!("{PROGRAMS}/happy.py")), stock.address(), ours, &DIALECTS);
    compare(|| JAVA.command("First"), stock.address(), ours, &DIALECTS[..2]);
}

#[test]
fn java_gets_the_answers_of_hbases_thrift_2() {
    let rig = Rig::start(Backend::Embedded);
    let tools = Tools::new(&rig.node.quorum(), Tuning::FastStart).unwrap();
    let stock = tools.gateway(GatewayKind::Thrift2, &[]).unwrap();
    compare(|| JAVA.command("Second"), stock.address(), rig.node.thrift2_address(), &DIALECTS[..2]);
}
