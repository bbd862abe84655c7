//! The hours in which we may disturb a healthy member without being asked.

use chrono::DateTime;
use chrono_tz::{TZ_VARIANTS, Tz};
use croner::Cron;
use k8s_openapi::jiff::SignedDuration;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Invalid, nearest};
use crate::ids::is_default;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Window {
    /// When it opens, in cron's five fields.
    pub schedule: String,
    /// How long it stays open, as in `4h` or `1h30m`.
    pub duration: String,
    /// The schedule's time zone, as in `Europe/Berlin`. The default is UTC.
    #[serde(default, skip_serializing_if = "is_default")]
    pub time_zone: Option<String>,
}

impl Window {
    /// When it opens and closes: this time if it is open at `now`, or else next time. Times are in Unix seconds.
    pub fn span(&self, now: i64) -> Result<(i64, i64), Invalid> {
        let no_time = || {
            let remedy = format!("{:?} names no time; write one like \"0 2 * * SAT\"", self.schedule);
            Invalid::new("spec.window.schedule", remedy)
        };
        let (cron, length) = (self.schedule.parse::<Cron>().map_err(|_| no_time())?, self.seconds()?);
        let moment = DateTime::from_timestamp(now, 0).ok_or_else(no_time)?.with_timezone(&self.zone()?);
        let last = cron.find_previous_occurrence(&moment, true).ok().filter(|last| now < last.timestamp() + length);
        let opens = last.or_else(|| cron.find_next_occurrence(&moment, false).ok()).ok_or_else(no_time)?.timestamp();
        Ok((opens, opens + length))
    }

    fn seconds(&self) -> Result<i64, Invalid> {
        let seconds = self.duration.parse::<SignedDuration>().ok().map(|length| length.as_secs());
        seconds.filter(|seconds| (60..=366 * 86_400).contains(seconds)).ok_or_else(|| {
            let remedy = format!(
                "{:?} is no length from a minute to a year; write it in hours or minutes, like 4h or 90m",
                self.duration
            );
            Invalid::new("spec.window.duration", remedy)
        })
    }

    fn zone(&self) -> Result<Tz, Invalid> {
        let name = self.time_zone.as_deref().unwrap_or("UTC");
        name.parse().map_err(|_| {
            let like = nearest(name, TZ_VARIANTS.iter().map(|zone| zone.name())).unwrap_or("Europe/Berlin");
            Invalid::new("spec.window.timeZone", format!("{name:?} is no time zone; write one like {like}"))
        })
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::jiff::Timestamp;

    use super::*;

    fn span(schedule: &str, duration: &str, zone: &str, now: &str) -> String {
        let window = Window { schedule: schedule.into(), duration: duration.into(), time_zone: Some(zone.into()) };
        let text = |time| Timestamp::from_second(time).unwrap().strftime("%m-%d %H:%M").to_string();
        match window.span(now.parse::<Timestamp>().unwrap().as_second()) {
            Ok((opens, closes)) => format!("{} to {}", text(opens), text(closes)),
            Err(invalid) => invalid.to_string(),
        }
    }

    #[test]
    fn a_window_follows_its_zone_past_midnight_and_into_summer_time() {
        for (schedule, now, expected) in [
            ("0 23 * * FRI", "2027-01-01T21:59:59Z", "01-01 22:00 to 01-02 02:00"),
            ("0 23 * * FRI", "2027-01-01T22:00:00Z", "01-01 22:00 to 01-02 02:00"),
            ("0 23 * * FRI", "2027-01-02T01:59:59Z", "01-01 22:00 to 01-02 02:00"),
            ("0 23 * * FRI", "2027-01-02T02:00:00Z", "01-08 22:00 to 01-09 02:00"),
            ("0 23 * * FRI", "2027-03-29T00:00:00Z", "04-02 21:00 to 04-03 01:00"),
            // The clocks skip 02:30 that night.
            ("30 2 * * SUN", "2027-03-27T12:00:00Z", "03-28 01:00 to 03-28 05:00"),
            ("30 2 * * SUN", "2027-03-28T02:00:00Z", "03-28 01:00 to 03-28 05:00"),
        ] {
            assert_eq!(span(schedule, "4h", "Europe/Berlin", now), expected, "{schedule} at {now}");
        }
    }

    #[test]
    fn a_mistake_names_its_field() {
        for (schedule, duration, zone, expected) in [
            ("0 0 30 2 *", "4h", "UTC", "spec.window.schedule"),
            ("at night", "4h", "UTC", "spec.window.schedule"),
            ("@daily", "4", "UTC", "spec.window.duration"),
            ("@daily", "-4h", "UTC", "spec.window.duration"),
            (
                "@daily",
                "4h",
                "europe/lisbon",
                "timeZone: \"europe/lisbon\" is no time zone; write one like Europe/Lisbon",
            ),
        ] {
            let said = span(schedule, duration, zone, "2027-01-01T00:00:00Z");
            assert!(said.contains(expected), "{said}");
        }
    }
}
