//! The logs of a sweep's members, each whole, one after another.

use std::io::Write;

use jiff::Timestamp;

use super::Part;
use super::labels::{Labelled, Labels, Writer, name_of_member};
use super::reader::{Reader, Stage};
use crate::cli::output;
use crate::client::Client;
use crate::error::Result;
use crate::model::outcome::Phase;
use crate::model::sweep::view::MemberView;
use crate::model::view::TaskView;
use crate::protocol::requests::{PAGE, ShowMembers, WhichMembers};

pub fn print(
    client: &mut Client,
    sweep: &TaskView,
    states: &[Phase],
    part: &Part,
    out: &mut impl Write,
) -> Result<()> {
    let began = Timestamp::now();
    // To follow those that fail is to see how each one ends.
    let awaits_ends = part.follow && !states.is_empty() && states.iter().all(|state| state.is_end());
    let ids = match states {
        [] if !part.follow => client.find_members(sweep.id, WhichMembers::Stored)?,
        _ => client.members(sweep, if awaits_ends { &[] } else { states })?,
    };
    if ids.is_empty() && !states.is_empty() {
        output::say(&format!("no member of sweep {} matches, so there is no log to show", sweep.id));
    }
    let mut labels = Labels::new(&[]);
    for page in ids.chunks(PAGE) {
        let members = client.call(ShowMembers(page.to_vec()))?;
        let names: Vec<_> = members.iter().map(|member| name_of_member(&member.params.describe())).collect();
        for name in &names {
            labels.make_room(name);
        }
        for (mut member, name) in members.into_iter().zip(names) {
            if awaits_ends && !member.state.is_end() {
                out.flush()?;
                client.await_end(member.id)?;
                member = client.call(ShowMembers(vec![member.id]))?.pop().unwrap_or(member);
            }
            if awaits_ends && !states.contains(&member.state) {
                continue;
            }
            let is_new = part.follow && !awaits_ends && member.started_at.is_none_or(|at| at > began);
            let start = if is_new { Start::Beginning } else { Start::AsAsked };
            if !part.tag && part.grep.is_none() && part.lines.is_none() {
                print_member(client, &member, part, start, out)?;
                continue;
            }
            // Also without a tag, a last line that has no end must not run into the next member's.
            let mut lines =
                Labelled::new(if part.tag { labels.with_name(member.id, &name) } else { String::new() });
            print_member(client, &member, part, start, &mut Writer(&mut lines, out))?;
            lines.finish_line(out)?;
        }
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
enum Start {
    AsAsked,
    /// It had not started when the following began.
    Beginning,
}

fn print_member(
    client: &mut Client,
    member: &MemberView,
    part: &Part,
    start: Start,
    out: &mut impl Write,
) -> Result<()> {
    let stage = if part.follow && !member.state.is_end() { Stage::Growing } else { Stage::Last };
    if stage == Stage::Last && member.started_at.is_none() {
        return Ok(());
    }
    let Some(mut reader) = Reader::of_attempt(member.id, member.log_max, &member.attempt_offsets, part)
    else {
        return Ok(());
    };
    if start == Start::Beginning {
        reader.hold_nothing_back(out)?;
    }
    reader.print(client, stage, out)
}
