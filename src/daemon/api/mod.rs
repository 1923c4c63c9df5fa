//! A handler for each request. The table below ties each to its reply's type.

pub mod caller;
mod control;
mod conversations;
mod daemon;
mod dry_run;
mod groups;
mod leftovers;
mod members;
mod notifications;
mod queries;
mod rerun;
mod schedules;
mod set;
mod submit;
mod wait;
mod wakes;
mod worlds;

use crate::error::{Error, Result};
use crate::protocol::requests::{
    Anchor, Doctor, GetDaemonStatus, GetListing, GetOverview, ListChannels, ListGroups, ListSchedules,
    StopDaemon,
};
use crate::protocol::to_line;
use crate::protocol::wire::{Call, ConversationCall, NotifyCall, Request, ScheduleCall};
use caller::Caller;

/// Returns the reply as a line.
pub async fn route(caller: &Caller, call: Call) -> Result<Vec<u8>> {
    match call {
        Call::Submit(request) => handle(caller, request, submit::submit).await,
        Call::TablePage(request) => handle(caller, request, submit::add_table_page).await,
        Call::Rerun(request) => handle(caller, request, rerun::rerun).await,
        Call::DryRun(request) => handle(caller, request, dry_run::dry_run).await,

        Call::Overview => handle(caller, GetOverview, queries::overview).await,
        Call::Listing => handle(caller, GetListing, queries::listing).await,
        Call::Find(request) => handle(caller, request, queries::find).await,
        Call::Newest(request) => handle(caller, request, queries::newest).await,
        Call::Show(request) => handle(caller, request, queries::show).await,
        Call::FindMembers(request) => handle(caller, request, queries::find_members).await,
        Call::ShowMembers(request) => handle(caller, request, queries::show_members).await,
        Call::CountMembers(request) => handle(caller, request, groups::count_members).await,
        Call::Status(request) => handle(caller, request, queries::status).await,
        Call::Output(request) => handle(caller, request, queries::output).await,
        Call::Events(request) => handle(caller, request, queries::events).await,
        Call::Revision(request) => handle(caller, request, queries::revision).await,

        Call::Wait(request) => handle(caller, request, wait::wait).await,
        Call::Stop(request) => handle(caller, request, control::stop).await,
        Call::Pause(request) => handle(caller, request, control::pause).await,
        Call::Set(request) => handle(caller, request, set::set).await,
        Call::Send(request) => handle(caller, request, control::send).await,
        Call::Resize(request) => handle(caller, request, control::resize).await,
        Call::Clear(request) => handle(caller, request, control::clear).await,
        Call::Reported(request) => handle(caller, request, control::reported).await,
        Call::Grace(request) => handle(caller, request, control::grace).await,
        Call::Members(request) => handle(caller, request, members::get).await,
        Call::Mirror(request) => handle(caller, request, members::mirror).await,

        Call::Groups => handle(caller, ListGroups, groups::list).await,
        Call::Group(request) => handle(caller, request, groups::change).await,
        Call::GroupChange(request) => handle(caller, request, groups::await_change).await,

        Call::TakeWakes(request) => handle(caller, request, wakes::take).await,
        Call::Ack(request) => handle(caller, request, wakes::acknowledge).await,
        Call::Release(request) => handle(caller, request, wakes::release).await,

        Call::Anchor => handle(caller, Anchor, daemon::anchor).await,
        Call::Doctor => handle(caller, Doctor, daemon::doctor).await,
        Call::DaemonStatus => handle(caller, GetDaemonStatus, daemon::status).await,
        Call::DaemonStop => handle(caller, StopDaemon, daemon::stop).await,

        Call::Notify(call) => match call {
            NotifyCall::Hud(request) => handle(caller, request, notifications::hud).await,
            NotifyCall::Channels => handle(caller, ListChannels, notifications::channels).await,
            NotifyCall::Test(request) => handle(caller, request, notifications::test).await,
        },
        Call::Schedule(call) => match call {
            ScheduleCall::List => handle(caller, ListSchedules, schedules::list).await,
            ScheduleCall::Show(request) => handle(caller, request, schedules::show).await,
            ScheduleCall::Add(request) => handle(caller, request, schedules::add).await,
            ScheduleCall::Fire(request) => handle(caller, request, schedules::fire).await,
            ScheduleCall::Tick(request) => handle(caller, request, schedules::tick).await,
            ScheduleCall::Pause(request) => handle(caller, request, schedules::pause).await,
            ScheduleCall::Remove(request) => handle(caller, request, schedules::remove).await,
        },
        Call::Conversation(call) => match call {
            ConversationCall::Join(request) => handle(caller, request, conversations::join).await,
            ConversationCall::Current(request) => handle(caller, request, conversations::current).await,
            ConversationCall::Listen(request) => handle(caller, request, conversations::listen).await,
            ConversationCall::End(request) => handle(caller, request, conversations::end).await,
        },
    }
}

/// Boxed, so that a client that waits holds only its own handler's state.
fn handle<'a, R: Request + 'a>(
    caller: &'a Caller,
    request: R,
    handler: impl AsyncFnOnce(&'a Caller, R) -> Result<R::Reply> + 'a,
) -> std::pin::Pin<Box<dyn Future<Output = Result<Vec<u8>>> + 'a>> {
    Box::pin(async move { Ok(to_line(&Ok::<_, Error>(handler(caller, request).await?))) })
}
