//! A sweep as clients, and `--json`, see it.

use serde::{Deserialize, Serialize};

use super::tally::{Counts, Failure};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SweepView {
    #[serde(flatten)]
    pub counts: Counts,
    /// How many run at once.
    pub jobs: Option<u32>,
    /// The mean running time of those that have completed.
    pub mean_seconds: Option<f64>,
    /// The commonest first. Only `status` fills this in.
    pub failures: Vec<Failure>,
}

/// Pairs as a JSON object that keeps their order, or `null` if there are none.
pub mod object {
    use serde::de::{MapAccess, Visitor};
    use serde::{Deserializer, Serializer};

    type Pairs = Vec<(String, String)>;

    pub fn serialize<S: Serializer>(pairs: &Pairs, json: S) -> Result<S::Ok, S::Error> {
        if pairs.is_empty() {
            json.serialize_none()
        } else {
            json.collect_map(pairs.iter().map(|(name, value)| (name, value)))
        }
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(json: D) -> Result<Pairs, D::Error> {
        json.deserialize_any(InOrder)
    }

    struct InOrder;

    impl<'de> Visitor<'de> for InOrder {
        type Value = Pairs;

        fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
            formatter.write_str("an object of strings, or null")
        }

        fn visit_unit<E>(self) -> Result<Pairs, E> {
            Ok(Vec::new())
        }

        fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Pairs, A::Error> {
            std::iter::from_fn(|| object.next_entry().transpose()).collect()
        }
    }
}
