//! Moments as people type them.

use chrono::{DateTime, Days, NaiveDateTime, NaiveTime, TimeZone, Utc};
use k8s_openapi::jiff::{Span, SpanRelativeTo};

const TIMES: &str = "write a time like 10m, 14:05, \"2027-01-01 14:05\" or 2027-01-01T14:05:00Z";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    Latest,
    Revision(i64),
    /// In Unix milliseconds.
    Time(i64),
}

pub fn target(text: &str) -> Result<Target, String> {
    match (text.trim().to_lowercase().as_str(), text.trim().parse()) {
        ("latest", _) => Ok(Target::Latest),
        (_, Ok(revision @ 1..)) => Ok(Target::Revision(revision)),
        _ => time(text).map(Target::Time).map_err(|why| format!("{why}; or write a revision, or latest")),
    }
}

/// In Unix milliseconds. Without a zone it is this machine's.
pub fn time(text: &str) -> Result<i64, String> {
    time_at(text, chrono::Local::now())
}

fn time_at<Z: TimeZone>(text: &str, now: DateTime<Z>) -> Result<i64, String> {
    let text = text.trim().to_uppercase();
    let time = match text.strip_suffix("UTC").or(text.strip_suffix('Z')) {
        Some(text) => on_the_clock(text.trim(), &now.with_timezone(&Utc)),
        None => on_the_clock(&text, &now),
    };
    let with_offset = |format: &str| DateTime::parse_from_str(&text.replacen('T', " ", 1), format).ok();
    let time = time
        .or_else(|| with_offset("%F %T%.f %#z").or_else(|| with_offset("%F %R %#z")).map(|it| it.timestamp_millis()))
        .or_else(|| Some(now.timestamp_millis() - ago(&text.to_lowercase())?));
    match time.ok_or(TIMES)? {
        time if time > now.timestamp_millis() => Err(format!("{} is in the future", super::time_of(time))),
        time => Ok(time),
    }
}

fn ago(text: &str) -> Option<i64> {
    // jiff would take 14:05:00 for fourteen hours.
    let span: Span = Some(text).filter(|text| !text.contains(':'))?.parse().ok()?;
    span.abs().to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.as_millis().try_into().ok()
}

/// A time of day is the last time that the clock showed it. Of an hour that the clock showed twice, the first is safer.
fn on_the_clock<Z: TimeZone>(text: &str, now: &DateTime<Z>) -> Option<i64> {
    let millis = |time: NaiveDateTime| Some(now.timezone().from_local_datetime(&time).earliest()?.timestamp_millis());
    let of_day = |text: &str| ["%T%.f", "%R"].iter().find_map(|format| NaiveTime::parse_from_str(text, format).ok());
    match text.split_once(['T', ' ']) {
        Some((date, time)) => millis(NaiveDateTime::new(date.parse().ok()?, of_day(time.trim())?)),
        None => [0, 1].into_iter().find_map(|days| {
            let date = now.date_naive().checked_sub_days(Days::new(days))?;
            millis(date.and_time(of_day(text)?)).filter(|time| *time <= now.timestamp_millis())
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn in_berlin(text: &str) -> Result<String, String> {
        let now = chrono_tz::Europe::Berlin.with_ymd_and_hms(2027, 1, 2, 15, 0, 0).unwrap();
        time_at(text, now).map(super::super::time_of)
    }

    #[test]
    fn times_are_read_as_people_type_them() {
        let cases = [
            (&["10m", " 10M ", "10m ago", "10 minutes ago", "600s", "-10m"][..], "2027-01-02T13:50:00Z"),
            (&["1h30m", "1h 30m", "13:30", "13:30:00", "12:30Z", "12:30 utc"], "2027-01-02T12:30:00Z"),
            (&["1d", "24h"], "2027-01-01T14:00:00Z"),
            (&["15:01", "2027-01-01 15:01", "2027-01-01T15:01:00", "2027-01-01t14:01:00z"], "2027-01-01T14:01:00Z"),
            (
                &["2027-01-01T09:01:00-05:00", "2027-01-01 09:01:00.5 -0500", "2027-01-01 09:01-05"],
                "2027-01-01T14:01:00Z",
            ),
            (&["2026-10-25 02:30"], "2026-10-25T00:30:00Z"),
        ];
        for (texts, meant) in cases {
            texts.iter().for_each(|text| assert_eq!(in_berlin(text).as_deref(), Ok(meant), "{text}"));
        }
    }

    #[test]
    fn what_names_no_past_moment_is_refused() {
        for text in ["", "soon", "25:00:00", "1mo", "2027-01-01", "10", "2026-03-29 02:30"] {
            assert_eq!(in_berlin(text), Err(TIMES.into()), "{text}");
        }
        assert_eq!(in_berlin("2027-01-03 10:00"), Err("2027-01-03T09:00:00Z is in the future".into()));
        assert_eq!([target("Latest"), target("42")], [Ok(Target::Latest), Ok(Target::Revision(42))]);
        assert!(target("0").is_err());
    }
}
