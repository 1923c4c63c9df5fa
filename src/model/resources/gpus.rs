//! Which GPUs there are to give out, from the settings and from what nvidia-smi prints.

use crate::model::bytes::Bytes;
use crate::model::environment::Environment;
use crate::model::options::Options;

/// One of the machine's.
#[derive(Clone, Debug, PartialEq)]
pub struct Card {
    pub index: String,
    pub uuid: String,
    /// A process that computes on it, as nvidia-smi names it. In a container that may be no number.
    pub process: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Gpus {
    /// Those to give out, as `CUDA_VISIBLE_DEVICES` is to name them.
    names: Vec<String>,
    cards: Vec<Card>,
}

impl Gpus {
    pub fn new(setting: Option<&[String]>, cards: Vec<Card>) -> Self {
        let all = || cards.iter().map(|card| card.index.clone()).collect();
        let listed: Vec<String> = setting.map_or_else(all, Vec::from);
        let mut gpus = Self { names: Vec::new(), cards };
        for name in listed {
            if !gpus.names.iter().any(|known| gpus.are_same(known, &name)) {
                gpus.names.push(name);
            }
        }
        gpus
    }

    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The settings may name by its UUID what a running task was given by its index.
    pub fn are_same(&self, one: &str, other: &str) -> bool {
        one == other || self.card(one).is_some_and(|card| Some(card) == self.card(other))
    }

    pub fn process_on(&self, name: &str) -> Option<&str> {
        self.card(name)?.process.as_deref()
    }

    /// CUDA takes the start of a UUID for the whole.
    fn card(&self, name: &str) -> Option<&Card> {
        self.cards.iter().find(|card| card.index == name || card.uuid.starts_with(name))
    }
}

/// Why a task that asks for `wanted` of `count` GPUs could never start, if so.
pub fn refusal(wanted: u32, count: usize) -> Option<String> {
    let fix = "they are those of gpus in the settings, or else those that nvidia-smi lists";
    (wanted as usize > count).then(|| match count {
        0 => format!("--gpus {wanted} cannot be met, since there are no GPUs; {fix}"),
        1 => format!("--gpus {wanted} is more than the 1 GPU that there is; {fix}"),
        _ => format!("--gpus {wanted} is more than the {count} GPUs that there are; {fix}"),
    })
}

/// Where to look for nvidia-smi first. A sandbox must not choose what the daemon runs outside it.
pub fn search_path(options: &Options, environment: &Environment) -> Option<Bytes> {
    environment.var("PATH").filter(|_| options.foreign.is_none()).cloned()
}

/// From lines of `index, uuid` and lines of `uuid, pid`. Warnings may stand among them.
pub fn cards(listing: &str, processes: &str) -> Vec<Card> {
    let card = |(index, uuid): (&str, &str)| Card {
        index: index.to_owned(),
        uuid: uuid.to_owned(),
        process: pairs(processes).find(|(on, _)| *on == uuid).map(|(_, pid)| pid.to_owned()),
    };
    let is_card = |(index, uuid): &(&str, &str)| index.parse::<u32>().is_ok() && uuid.starts_with("GPU-");
    pairs(listing).filter(is_card).map(card).collect()
}

fn pairs(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.lines().filter_map(|line| line.split_once(',')).map(|(first, second)| (first.trim(), second.trim()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_card_is_known_by_its_index_and_by_the_start_of_its_uuid() {
        let listing =
            "WARNING: infoROM is corrupted, at gpu 0\n0, GPU-aa-1\n1, GPU-bb-2\n2, [Unknown Error]\n";
        let cards = cards(listing, "GPU-bb-2, 77\nGPU-bb-2, 78\n");
        assert_eq!(Gpus::new(None, cards.clone()).names(), ["0", "1"]);
        let gpus = Gpus::new(Some(&["GPU-bb", "1", "0"].map(String::from)), cards);
        assert_eq!(gpus.names(), ["GPU-bb", "0"]);
        assert_eq!((gpus.process_on("GPU-bb"), gpus.process_on("0")), (Some("77"), None));
    }
}
