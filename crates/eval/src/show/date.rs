//! Time points as dates of the Gregorian calendar.

const SECONDS_A_DAY: i128 = 86_400;
/// The calendar repeats after 400 years.
const DAYS_A_CYCLE: i128 = 146_097;
const PICOSECONDS: i128 = 1_000_000_000_000;

fn is_leap(year: i128) -> bool {
    year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)
}

/// The year, month and day, from the days since the start of 1970.
fn civil(days: i128) -> (i128, usize, i128) {
    let (mut year, mut day) = (1970 + days.div_euclid(DAYS_A_CYCLE) * 400, days.rem_euclid(DAYS_A_CYCLE));
    while day >= 365 + i128::from(is_leap(year)) {
        day -= 365 + i128::from(is_leap(year));
        year += 1;
    }
    let lengths = [31, 28 + i128::from(is_leap(year)), 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
    let mut month = 0;
    while day >= lengths[month] {
        day -= lengths[month];
        month += 1;
    }
    (year, month + 1, day + 1)
}

/// A tick lasts `numerator / denominator` seconds. Ticks of whole days give no time of day.
/// `None` if the text would not be exact.
pub(super) fn text(ticks: i128, numerator: i128, denominator: i128, epoch: i128) -> Option<String> {
    if denominator <= 0 || PICOSECONDS % denominator != 0 {
        return None;
    }
    let parts = ticks.checked_mul(numerator)?;
    let seconds = parts.div_euclid(denominator).checked_add(epoch)?;
    let (year, month, day) = civil(seconds.div_euclid(SECONDS_A_DAY));
    let mut text = format!("{year:04}-{month:02}-{day:02}");
    let time = seconds.rem_euclid(SECONDS_A_DAY);
    if denominator > 1 || numerator % SECONDS_A_DAY != 0 || time != 0 {
        text += &format!(" {:02}:{:02}:{:02}", time / 3600, time / 60 % 60, time % 60);
    }
    let fraction = parts.rem_euclid(denominator) * (PICOSECONDS / denominator);
    if fraction != 0 {
        text += format!(".{fraction:012}").trim_end_matches('0');
    }
    Some(text)
}

#[cfg(test)]
mod tests {
    use super::text;

    #[test]
    fn ticks_become_a_date() {
        assert_eq!(text(1_700_000_000_250, 1, 1000, 0).unwrap(), "2023-11-14 22:13:20.25");
        assert_eq!(text(-1, 1, 1_000_000_000, 0).unwrap(), "1969-12-31 23:59:59.999999999");
        assert_eq!(text(11_016, 86_400, 1, 0).unwrap(), "2000-02-29");
        assert_eq!(text(47_541, 86_400, 1, 0).unwrap(), "2100-03-01");
        assert_eq!(text(0, 1, 1, 6_437_664_000).unwrap(), "2174-01-01 00:00:00");
        assert_eq!(text(1, 1, 3, 0), None);
        assert_eq!(text(i128::MAX, 60, 1, 0), None);
    }
}
