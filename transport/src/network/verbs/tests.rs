//! Port choice and addressing on the attributes that real hosts report. No InfiniBand hardware takes part.
//!
//! Names, states, LIDs, MTUs and GIDs are from the listings that each table credits. What a listing does not show
//! (rates, partition keys, and GIDs on InfiniBand) is filled in with usual values.

use super::address::{Address, GlobalRoute, Greeting, route};
use super::port::{Choice, Fabric, Gid, Port, choose, megabits};
use crate::WorldRank;
use crate::network::{Options, Remote};
use Fabric::{InfiniBand, RoceV1, RoceV2};

fn port(device: &str, lid: u16, gigabits: u32, gids: &[(u8, &str, Fabric, &str)]) -> Port {
    let gid = |&(index, value, fabric, interface): &(u8, &str, Fabric, &str)| Gid {
        index,
        value: value.parse().unwrap(),
        fabric,
        interface: (!interface.is_empty()).then(|| interface.to_owned()),
    };
    Port {
        device: device.into(),
        number: 1,
        active: true,
        lid,
        mtu: 5,
        megabits: gigabits * 1000,
        max_message: 1 << 30,
        needs_global_route: false,
        gids: gids.iter().map(gid).collect(),
        partition_keys: vec![0xffff],
    }
}

fn infiniband(device: &str, lid: u16) -> Port {
    port(device, lid, 400, &[(0, &format!("fe80::15:5dff:fd34:{lid:x}"), InfiniBand, "")])
}

/// A published `ibv_devinfo` of an Azure machine: eight ConnectX-7 ports, and the Ethernet port of the front-end
/// network, which sorts first and must not be used (github.com/Azure/azhpc-images/issues/213).
fn azure() -> Vec<Port> {
    let lids = [1227, 1304, 1266, 1366, 1426, 1476, 1466, 1554];
    let mut ports: Vec<_> = (0..).zip(lids).map(|(index, lid)| infiniband(&format!("mlx5_ib{index}"), lid)).collect();
    ports.push(Port { mtu: 3, ..port("mlx5_an0", 0, 40, &[(0, "fe80::222:48ff:fe65:bc8d", RoceV2, "eth1")]) });
    ports
}

/// A ConnectX-3 whose first port is down (`ibstat` in github.com/linux-rdma/rdma-core/pull/847).
fn two_ports() -> Vec<Port> {
    vec![Port { active: false, ..infiniband("mlx4_0", 38) }, Port { number: 2, ..infiniband("mlx4_0", 39) }]
}

/// A ConnectX-6 (`show_gids` in github.com/IBM/SpectrumScale_NETWORK_READINESS/pull/4).
fn six_gids() -> Port {
    let values = ["fe80::e42:a1ff:fe5d:4db8", "fe80::1186:a6b1:3f0b:c441", "::ffff:172.19.0.60"];
    port("mlx5_0", 0, 100, &in_both_versions(0, &values.map(|value| (value, "ens1f0"))))
}

/// A container, whose table starts at 4 (`show_gids` in github.com/NVIDIA/nccl/issues/1573).
fn container() -> Port {
    port(
        "mlx5_0",
        0,
        100,
        &in_both_versions(4, &[("fe80::a4ed:ccff:fe8b:1994", "net1"), ("::ffff:10.152.0.12", "net1")]),
    )
}

/// A bond that shares its address with a tunnel (`show_gids` in github.com/openucx/ucx/pull/9484).
fn bond() -> Port {
    let shared = "::ffff:30.153.10.175";
    let entries = [("fe80::ac0:ebff:fe79:391a", "bond1"), (shared, "b3.vxlan.30100"), (shared, "bond1")];
    port("mlx5_bond_0", 0, 100, &in_both_versions(0, &entries))
}

/// A fabric with only IPv6 (`show_gids` in github.com/kvcache-ai/Mooncake/issues/1617).
fn ipv6_only() -> Port {
    let (local, routable) = ("fe80::690:81ff:fe39:e3e8", "fd93:16d3:59b6:10d:690:81ff:fe39:e3e8");
    port("rocep105s0", 0, 400, &[(0, local, RoceV2, "enp105s0"), (1, routable, RoceV2, "enp105s0")])
}

fn in_both_versions<'a>(first: u8, entries: &[(&'a str, &'a str)]) -> Vec<(u8, &'a str, Fabric, &'a str)> {
    let doubled = entries.iter().flat_map(|&entry| [(entry, RoceV1), (entry, RoceV2)]);
    (first..).zip(doubled).map(|(index, ((value, interface), fabric))| (index, value, fabric, interface)).collect()
}

fn defaults() -> Options {
    Options::new(WorldRank(0), 2, 7)
}

fn best(ports: &[Port], options: &Options) -> Choice {
    choose(ports, options).unwrap().remove(0)
}

fn address_of(port: Port) -> Address {
    Address::new(&best(&[port], &defaults()), 17, 16, Remote::default(), "n1:4000")
}

#[test]
fn ranks_spread_over_the_nearest_infiniband_ports() {
    let mut device_distances: Vec<_> = (0..8).map(|index| (format!("mlx5_ib{index}"), 2 - index / 4)).collect();
    device_distances.push(("mlx5_an0".into(), 0));
    for (host_index, expected) in [4, 5, 6, 7, 4].into_iter().enumerate() {
        let options = Options { host_index, device_distances: device_distances.clone(), ..defaults() };
        let order: Vec<_> = choose(&azure(), &options).unwrap().into_iter().map(|choice| choice.port.device).collect();
        assert_eq!(order[0], format!("mlx5_ib{expected}"));
        assert_eq!(order[4], format!("mlx5_ib{}", expected - 4), "far ports are the fallback");
        assert_eq!(order[8], "mlx5_an0");
    }
}

#[test]
fn a_slow_management_port_loses_even_when_nearer() {
    let ports = [Port { device: "mlx5_1".into(), megabits: megabits(1, 32), ..container() }, six_gids()];
    let options = Options { device_distances: vec![("mlx5_1".into(), 0), ("mlx5_0".into(), 2)], ..defaults() };
    assert_eq!(best(&ports, &options).port.device, "mlx5_0");
    assert_eq!([megabits(1, 32), megabits(2, 16), megabits(2, 64), megabits(0, 0)], [25_000, 56_000, 200_000, 0]);
}

#[test]
fn the_gid_is_chosen_by_type() {
    for (port, index) in [(six_gids(), 5), (container(), 7), (bond(), 3), (ipv6_only(), 1)] {
        assert_eq!(best(&[port], &defaults()).gid.index, index);
    }
    assert_eq!(six_gids().describe(), "mlx5_0:1 (RoCE v2, 100 Gb/s, GID 5 is 172.19.0.60)");
}

#[test]
fn the_users_choices_win() {
    let device = |name: &str| Options { device: Some(name.into()), ..defaults() };
    assert_eq!(best(&azure(), &device("MLX5_an0")).port.device, "mlx5_an0");
    assert_eq!(best(&[bond()], &device("bond1")).gid.index, 5);
    assert_eq!(best(&[six_gids()], &Options { gid_index: Some(2), ..defaults() }).gid.fabric, RoceV1);
    assert_eq!(best(&two_ports(), &defaults()).port.number, 2);

    let partitioned = [Port { partition_keys: vec![0x7fff, 0, 0x8012, 0x0034, 0x8034], ..infiniband("mlx5_0", 4) }];
    for (partition_key, index) in [(None, 2), (Some(0x34), 4), (Some(0x8034), 4), (Some(0xffff), 0)] {
        assert_eq!(best(&partitioned, &Options { partition_key, ..defaults() }).partition_index, index);
    }
}

#[test]
fn a_choice_that_cannot_be_met_says_why() {
    let cases = [
        (two_ports(), Options { port: Some(1), ..defaults() }, "mlx4_0:1 is not active"),
        (two_ports(), Options { port: Some(3), ..defaults() }, "mlx4_0:2 is not the chosen port 3"),
        (azure(), Options { device: Some("mlx5_0".into()), ..defaults() }, "mlx5_ib7:1 is not the chosen device"),
        (vec![container()], Options { gid_index: Some(3), ..defaults() }, "no GID at index 3, only at [4, 5, 6, 7]"),
        (vec![port("mlx5_0", 0, 25, &[])], defaults(), "has no GID"),
        (azure(), Options { partition_key: Some(0x8001), ..defaults() }, "not a member of partition 0x8001"),
        (vec![], defaults(), "none was found"),
    ];
    for (ports, options, expected) in cases {
        let message = choose(&ports, &options).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn infiniband_routes_by_lid_and_adds_a_global_header_only_where_needed() {
    let from = best(&azure(), &Options { service_level: 3, ..defaults() });
    let near = route(&from, &address_of(Port { mtu: 4, ..infiniband("mlx4_0", 73) })).unwrap();
    assert_eq!((near.lid, near.global, near.service_level, near.mtu), (73, None, 3, 4));

    let other_subnet = port("mlx5_0", 4, 200, &[(0, "fec0:0:0:1:88e9:a4ff:ff25:a462", InfiniBand, "")]);
    let demanding = Port { needs_global_route: true, ..infiniband("mlx5_0", 4) };
    for far in [other_subnet, demanding.clone()] {
        let found = route(&from, &address_of(far.clone())).unwrap();
        assert_eq!((found.lid, found.global.unwrap().gid), (4, far.gids[0].value));
    }
    assert!(
        route(&best(&[demanding], &defaults()), &Address::new(&from, 1, 1, Remote::default(), ""))
            .unwrap()
            .global
            .is_some()
    );
}

#[test]
fn roce_always_routes_by_gid() {
    let from = best(&[six_gids()], &Options { traffic_class: 106, ..defaults() });
    let gid = "::ffff:10.152.0.12".parse().unwrap();
    let expected = GlobalRoute { gid, source_index: 5, hop_limit: 64, traffic_class: 106 };
    assert_eq!(route(&from, &address_of(container())).unwrap().global, Some(expected));
}

#[test]
fn ports_that_cannot_talk_say_so() {
    let keyed = |key| Port { partition_keys: vec![key], ..infiniband("mlx5_0", 4) };
    let cases = [
        (keyed(0xffff), six_gids(), "it uses RoCE v2 and this rank InfiniBand"),
        (six_gids(), ipv6_only(), "mix IPv4 and IPv6"),
        (keyed(0x8001), keyed(0x8002), "partition key 0x8002"),
        (keyed(0x7fff), keyed(0x7fff), "full members"),
    ];
    for (from, to, expected) in cases {
        let message = route(&best(&[from], &defaults()), &address_of(to)).unwrap_err();
        assert!(message.contains(expected), "{message}");
    }
    assert!(route(&best(&[keyed(0x7fff)], &defaults()), &address_of(keyed(0xffff))).is_ok());
}

#[test]
fn retries_last_for_the_link_timeout() {
    let timeout = |seconds| super::queue_pair::timeout(std::time::Duration::from_secs_f64(seconds));
    assert_eq!([1e-9, 1.8, 2.0, 20.0, 31.0, 1e9].map(timeout), [10, 16, 17, 20, 21, 31]);
}

#[test]
fn only_this_jobs_greetings_are_read() {
    let address = address_of(six_gids());
    let good = Greeting {
        job_key: 7,
        from: 1,
        to: 0,
        kind: Greeting::REQUEST,
        queue_pair: 18,
        generation: 0,
        padding: 0,
        address,
    };
    let parse = |bytes: &[u8]| Greeting::parse(bytes, 7, 0, 2);
    let bytes = bytemuck::bytes_of(&good);
    assert_eq!(parse(bytes), Some(good));
    assert_eq!(address.probe_port(), "n1:4000");
    assert!((0..bytes.len()).all(|length| parse(&bytes[..length]).is_none()));
    for bad in [
        Greeting { job_key: 8, ..good },
        Greeting { from: 2, ..good },
        Greeting { to: 1, ..good },
        Greeting { kind: 6, ..good },
        Greeting { address: bytemuck::Zeroable::zeroed(), ..good },
    ] {
        assert_eq!(parse(bytemuck::bytes_of(&bad)), None);
    }
}
