use std::ffi::c_int;

use super::Out;
use crate::device::{self, Caller};
use crate::error::{Error, Result, give};
use crate::events;
use crate::stream::{Kind, Point, Task};

calls! {
    driver StreamCreate(out: Out<u64>, flags: u32) |_| give(out, || device::create_stream(flags));
    driver EventCreate(out: Out<u64>, flags: u32) |_| give(out, || events::create(flags));
    both StreamCreate(out: Out<u64>) |_| give(out, || device::create_stream(0));
    both StreamCreateWithFlags(out: Out<u64>, flags: u32) |_| give(out, || device::create_stream(flags));
    everywhere StreamCreateWithPriority(out: Out<u64>, flags: u32) |_| give(out, || device::create_stream(flags));
    streamed StreamGetDevice(stream: u64, out: Out<c_int>) |caller| give(out, || Ok(device::stream(caller, stream)?.device as c_int));
    everywhere StreamGetFlags(stream: u64, out: Out<u32>) |caller|
        give(out, || Ok((device::stream(caller, stream)?.kind == Kind::NonBlocking).into()));
    everywhere StreamGetPriority(stream: u64, out: Out<c_int>) |caller| give(out, || device::stream(caller, stream).map(|_| 0));
    everywhere StreamDestroy(stream: u64) |_| device::destroy_stream(stream);
    everywhere StreamSynchronize(stream: u64) |caller|
        device::stream(caller, stream).map(|stream| device::ends_of(&stream).iter().for_each(Point::wait));
    everywhere StreamQuery(stream: u64) |caller| query(device::ends_of(&device::stream(caller, stream)?));
    everywhere StreamWaitEvent(stream: u64, event: u64) |caller| {
        device::enqueue_marker(&device::stream(caller, stream)?, events::point(event)?, Task::Host(Box::new(|| {})));
        Ok(())
    };
    everywhere LaunchHostFunc(stream: u64, function: extern "C" fn(u64), data: u64) |caller|
        call_back(caller, stream, move || function(data));
    everywhere StreamAddCallback(stream: u64, function: extern "C" fn(u64, c_int, u64), data: u64) |caller|
        call_back(caller, stream, move || function(stream, 0, data));

    both EventCreate(out: Out<u64>) |_| give(out, || events::create(0));
    both EventCreateWithFlags(out: Out<u64>, flags: u32) |_| give(out, || events::create(flags));
    everywhere EventDestroy(event: u64) |_| events::destroy(event);
    everywhere EventRecord(event: u64, stream: u64) |caller| events::record(event, &device::stream(caller, stream)?);
    everywhere EventRecordWithFlags(event: u64, stream: u64) |caller| events::record(event, &device::stream(caller, stream)?);
    everywhere EventSynchronize(event: u64) |_| events::point(event).map(|point| point.iter().for_each(Point::wait));
    everywhere EventQuery(event: u64) |_| query(events::point(event)?);
    everywhere EventElapsedTime(out: Out<f32>, start: u64, end: u64) |_| give(out, || events::milliseconds_between(start, end));
}

fn call_back(caller: Caller, stream: u64, function: impl FnOnce() + Send + 'static) -> Result {
    device::enqueue(&device::stream(caller, stream)?, Task::Host(Box::new(function)));
    Ok(())
}

fn query(points: impl IntoIterator<Item = Point>) -> Result {
    if points.into_iter().all(|point| point.is_reached()) {
        return Ok(());
    }
    // A program that polls must not starve the work that it is waiting for.
    std::thread::yield_now();
    Err(Error::NotReady)
}
