//! How requests travel: an [`Envelope`] on one JSON line, answered by a line with a `Result`.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::requests::*;
use crate::model::bytes::Bytes;
use crate::model::conversation::{Join, Joined};
use crate::model::listing::Row;
use crate::model::notice::{ChannelView, HudEntry, Trial};
use crate::model::schedule::ScheduleView;
use crate::model::schedule::timing::Timing;
use crate::model::spec::Findings;
use crate::model::sweep::tally::Counts;
use crate::model::sweep::view::MemberView;
use crate::model::view::{Check, GroupView, Overview, TaskView};
use crate::model::wake::{EventEntry, Wake};
use crate::model::{Inbox, TaskId};
use crate::sys::world::World;

pub const LARGEST_REQUEST: usize = 64 << 20;

/// An empty line, which the daemon sends back.
pub const PING: &[u8] = b"\n";

/// Client and daemon both take the reply's type from here, so they cannot disagree.
pub trait Request {
    type Reply: Serialize + DeserializeOwned;

    fn into_call(self) -> Call;
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Envelope<R = Call> {
    /// The client's. An older daemon gives way to it.
    pub version: String,
    /// The same for each repeat of one request, so that it takes effect once.
    pub key: String,
    /// The caller's own, which is searched first for names.
    pub inbox: Inbox,
    /// How long the daemon may take before it answers [`crate::error::Kind::Timeout`].
    pub patience: Option<Duration>,
    /// How often it has been sent before.
    #[serde(default)]
    pub repeats: u32,
    /// With a request that makes tasks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<Box<Origin>>,
    pub request: R,
}

/// Where a request comes from.
#[derive(Debug, Serialize, Deserialize)]
pub struct Origin {
    pub world: World,
    /// The rest only for a rerun, or once the daemon has asked for a zygote.
    pub mount_table: u64,
    /// Where `bgctld` is in that world.
    pub program: Bytes,
    pub findings: Findings,
}

impl Call {
    pub fn needs_origin(&self) -> bool {
        matches!(
            self,
            Self::Submit(_) | Self::Rerun(_) | Self::DryRun(_) | Self::Schedule(ScheduleCall::Add(_))
        )
    }
}

/// Declares an enum of requests. Each row is `NAME_ON_THE_WIRE: REQUEST => REPLY`.
macro_rules! requests {
    (
        enum $family:ident, sent as $wrap:expr;
        with fields { $($name:ident: $request:ty => $reply:ty,)* }
        without { $($bare_name:ident: $bare:ty => $bare_reply:ty,)* }
        families { $($family_name:ident: $inner:ty,)* }
    ) => {
        #[derive(Debug, Serialize, Deserialize)]
        pub enum $family {
            $($name($request),)*
            $($bare_name,)*
            $($family_name($inner),)*
        }

        $(impl Request for $request {
            type Reply = $reply;

            fn into_call(self) -> Call {
                $wrap($family::$name(self))
            }
        })*

        $(impl Request for $bare {
            type Reply = $bare_reply;

            fn into_call(self) -> Call {
                $wrap($family::$bare_name)
            }
        })*
    };
}

requests! {
    enum Call, sent as std::convert::identity;
    with fields {
        Submit: Submit => Submitted,
        Rerun: Rerun => Submitted,
        TablePage: AddTablePage => (),
        DryRun: DryRun => Vec<TaskId>,
        Find: Find => Vec<TaskId>,
        Newest: Newest => Vec<TaskId>,
        Show: Show => Vec<TaskView>,
        FindMembers: FindMembers => FoundMembers,
        ShowMembers: ShowMembers => Vec<MemberView>,
        CountMembers: CountMembers => Vec<(TaskId, Counts)>,
        Status: Status => TaskView,
        Output: AwaitOutput => Growth,
        Wait: Wait => Ends,
        GroupChange: AwaitGroup => GroupView,
        Stop: Stop => Ends,
        Pause: Pause => Option<String>,
        Set: Set => Option<String>,
        Send: SendInput => (),
        Resize: Resize => (),
        Clear: Clear => u64,
        TakeWakes: TakeWakes => Vec<Wake>,
        Ack: Ack => (),
        Release: Release => (),
        Events: Events => Vec<EventEntry>,
        Revision: Revision => u64,
        Group: ChangeGroup => Option<String>,
        Reported: Reported => (),
        Grace: Grace => Option<Duration>,
        Members: GetMembers => Members,
        Mirror: MirrorMembers => Counts,
    }
    without {
        Overview: GetOverview => Overview,
        Listing: GetListing => Overview<Row>,
        Groups: ListGroups => Vec<GroupView>,
        Anchor: Anchor => (),
        Doctor: Doctor => Vec<Check>,
        DaemonStatus: GetDaemonStatus => DaemonStatus,
        DaemonStop: StopDaemon => usize,
    }
    families {
        Notify: NotifyCall,
        Schedule: ScheduleCall,
        Conversation: ConversationCall,
    }
}

requests! {
    enum NotifyCall, sent as Call::Notify;
    with fields {
        Hud: Hud => Vec<HudEntry>,
        Test: TestChannel => Vec<Trial>,
    }
    without {
        Channels: ListChannels => Vec<ChannelView>,
    }
    families {}
}

requests! {
    enum ScheduleCall, sent as Call::Schedule;
    with fields {
        Show: ShowSchedule => (ScheduleView, Timing),
        Add: AddSchedule => (ScheduleView, Option<String>),
        Fire: FireSchedule => Submitted,
        Tick: Tick => (),
        Pause: PauseSchedule => Option<String>,
        Remove: RemoveSchedule => (),
    }
    without {
        List: ListSchedules => Vec<ScheduleView>,
    }
    families {}
}

requests! {
    enum ConversationCall, sent as Call::Conversation;
    with fields {
        Join: Join => Joined,
        Current: CurrentConversation => Option<Inbox>,
        Listen: Listen => Vec<Wake>,
        End: EndConversation => (),
    }
    without {}
    families {}
}
