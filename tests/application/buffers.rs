use crate::{JOBS, assert_mentions};
use allhands::{AnyBitPattern, Call, ErrorKind, InPlace, Op, simulate, simulate_on};

#[derive(Clone, Copy, Debug, PartialEq, AnyBitPattern)]
struct Particle<T> {
    position: [T; 3],
    kind: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, allhands::AnyBitPattern)]
struct Cell([Particle<f64>; 37], u16);

#[test]
fn a_derived_struct_may_be_generic_padded_and_nested() {
    let cell = |rank: usize| Cell([Particle { position: [rank as f64; 3], kind: 7 }; 37], rank as u16);
    let all = simulate(3, |world| world.allgather_value(cell(world.rank())));
    assert_eq!(all, [[0, 1, 2].map(cell); 3]);
}

#[test]
fn arrays_and_boxed_slices_serve_in_every_form() {
    simulate(3, |world| {
        let mut boxed: Box<[u32]> = Box::new([0; 2]);
        world.run(Call::allreduce([1, 2], &mut boxed, Op::Sum))?;
        let mut array = [0; 2];
        world.allreduce(&boxed, &mut array, Op::Sum)?;
        assert_eq!(array, [9, 18]);

        // No call can end before the barrier, so the requests move while their arrays are in flight.
        let other = world.duplicate()?;
        let start = |count| world.start(Call::allreduce([count; 40], [0; 40], Op::Sum));
        let early: Vec<_> = (0..if world.rank() == 0 { 9 } else { 0 }).map(start).collect();
        other.barrier()?;
        let requests = if early.is_empty() { (0..9).map(start).collect() } else { early };
        for (count, request) in (0..).zip(requests) {
            assert_eq!(request.wait()?, ([count; 40], [3 * count; 40]));
        }

        let mut calls = vec![world.persist(Call::allreduce(boxed, [0; 2], Op::Sum))?];
        calls[0].input_mut()?[0] = 5;
        calls[0].start()?;
        assert_eq!(calls.remove(0).output()?, [15, 18]);
        Ok(())
    });
}

#[test]
fn an_array_serves_a_transfer() {
    simulate_on("AB", |world| {
        let window = world.window::<usize>(2)?;
        let puts = vec![window.start_put(1 - world.rank(), 0, [world.rank(); 2])];
        let gets = vec![window.start_get(1 - world.rank(), 0, [9; 2])];
        puts.into_iter().chain(gets).try_for_each(|it| it.wait().map(|array| assert_eq!(array, [world.rank(); 2])))?;
        window.free()
    });
}

#[test]
fn bools_move_and_reduce_in_every_form() {
    for nodes in JOBS {
        simulate_on(nodes, |world| {
            let (mine, is_alone) = ([true, false, world.rank() == 0], world.size() == 1);
            let mut all = [false; 3];
            world.allreduce(mine, &mut all, Op::And)?;
            assert_eq!(all, [true, false, is_alone]);
            assert_eq!(world.start(Call::allreduce(InPlace, mine.to_vec(), Op::Or)).wait()?.1, [true, false, true]);
            allhands::scope(|scope| drop(scope.start(&world, Call::allreduce(&mine, &mut all, Op::Xor))));
            assert_eq!(all, [true, false, true]);

            let mut call = world.persist(Call::bcast(vec![false], 0))?;
            for flag in [true, false] {
                call.output_mut()?[0] = flag == (world.rank() == 0);
                call.start()?;
                assert_eq!(call.output()?, [flag]);
            }
            assert_eq!(world.allgather_vecs(&['é', '∑'])?, vec![['é', '∑']; world.size()]);
            assert_mentions(world.allreduce_value(true, Op::Sum).unwrap_err(), &["bool", "Op::Or"]);
            Ok(())
        });
    }
}

#[test]
fn a_peer_cannot_make_an_invalid_bool() {
    simulate(2, |world| {
        if world.rank() == 0 {
            (0..4).try_for_each(|_| world.bcast(&mut [0u8, 2], 0))?;
            world.bcast_vec(&mut vec![2u8], 0)?;
            return world.persist(Call::bcast([0u8, 2], 0))?.start();
        }
        let mut flags = [true; 2];
        let error = world.bcast(&mut flags, 0).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Mismatch);
        assert_mentions(error, &["element 1", "not a bool"]);
        let (outcome, (_, owned)) = world.start(Call::bcast(flags, 0)).finish();
        assert!(outcome.is_err());
        allhands::scope(|scope| {
            assert!(scope.start(&world, Call::bcast(owned, 0)).wait().is_err());
            std::mem::forget(scope.start(&world, Call::bcast(&mut flags, 0)));
        });
        assert!(world.bcast_vec(&mut vec![true], 0).is_err());
        let mut call = world.persist(Call::bcast(flags, 0))?;
        assert!(call.start().and_then(|()| call.wait()).is_err());
        for flags in [&flags, &owned, call.output()?] {
            assert_eq!(allhands::bytemuck::cast_slice::<bool, u8>(flags), [1, 1]);
        }
        Ok(())
    });
}
