//! An increment whose reply was lost, sent again with the same nonce.

use seiwal_wire::frame::Payload;
use seiwal_wire::pb;

use crate::support::requests::{bytes, count, increment, put};
use crate::support::{Backend, Rig, eventually, on_every_log};

const ROW: &str = "wide";

on_every_log!(a_retry_gets_the_first_answer);

fn a_retry_gets_the_first_answer(backend: Backend) {
    let mut rig = Rig::start(backend);
    rig.create("t").batch((0..5000).map(|number| put(ROW, &format!("f:{number}"), "filler")));
    type Upset = fn(&mut Rig);
    let upsets: [(&str, Upset); 3] = [
        ("calm", |_| {}),
        ("replayed", Rig::crash),
        ("flushed", |rig| {
            rig.table("t").flush().unwrap();
            rig.crash();
        }),
    ];
    for (nonce, (qualifier, upset)) in (1..).zip(upsets) {
        let column = format!("f:{qualifier}");
        let mut unheard = rig.table("t");
        unheard.put(ROW, &column, 41_i64.to_be_bytes()).unwrap();
        let call = unheard.mutate_call(increment(ROW, &column, nonce));
        unheard.connection.send("Mutate", &Payload::of(&call));
        eventually("the first attempt is applied", || stored(&rig, qualifier) == 42);
        drop(unheard);
        upset(&mut rig);

        let mut table = rig.table("t");
        let reply = table.mutate(increment(ROW, &column, nonce)).unwrap();
        assert_eq!((count(&reply), reply.cells[0].qualifier()), (42, qualifier.as_bytes()));
        assert_eq!(stored(&rig, qualifier), 42);

        // The answer is remembered, not read again.
        assert_eq!(count(&table.mutate(increment(ROW, &column, nonce + 100)).unwrap()), 43);
        assert_eq!(table.mutate(increment(ROW, &column, nonce)).unwrap(), reply);
        assert_eq!(stored(&rig, qualifier), 43);
    }
}

fn stored(rig: &Rig, qualifier: &str) -> i64 {
    let mut table = rig.table("t");
    let columns = vec![pb::Columns { family: bytes("f"), qualifiers: vec![bytes(qualifier)] }];
    let get = pb::Get { row: bytes(ROW), columns, ..Default::default() };
    let call = pb::GetCall { region: table.region_of(ROW.as_bytes()), get };
    count(&table.connection.call::<pb::GetReply>("Get", &call).unwrap().row.unwrap())
}
