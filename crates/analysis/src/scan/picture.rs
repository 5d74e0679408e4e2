//! Draws a heat map with its axes, colour scale and legend, as a PNG.

use std::convert::Infallible;
use std::io::{self, Write};

use embedded_graphics::mono_font::MonoTextStyle;
use embedded_graphics::mono_font::iso_8859_1::{FONT_8X13, FONT_9X15_BOLD};
use embedded_graphics::pixelcolor::Rgb888;
use embedded_graphics::prelude::*;
use embedded_graphics::primitives::{Circle, PrimitiveStyle, Rectangle};
use embedded_graphics::text::{Alignment, Baseline, Text, TextStyleBuilder};

use super::ScanStatistics;
use super::heat::{Cell, Heat, Oddity, Side};
use super::statistics::{between, fraction, rounded};

const INK: Rgb888 = Rgb888::new(30, 30, 30);
const LETTER: i32 = 8;
const MARGIN: i32 = 16;
const TOP: i32 = 84;
/// The map is scaled up to about this size, in rows and columns of pixels.
const WANTED: [u64; 2] = [576, 768];
/// More rings than this would hide the map, and so many oddities show without them.
const MAX_RINGS: usize = 200;

struct Canvas {
    size: Size,
    bytes: Vec<u8>,
}

impl OriginDimensions for Canvas {
    fn size(&self) -> Size {
        self.size
    }
}

impl DrawTarget for Canvas {
    type Color = Rgb888;
    type Error = Infallible;

    fn draw_iter<I: IntoIterator<Item = Pixel<Rgb888>>>(&mut self, pixels: I) -> Result<(), Infallible> {
        let area = self.bounding_box();
        for Pixel(at, colour) in pixels.into_iter().filter(|pixel| area.contains(pixel.0)) {
            let start = 3 * (at.y as usize * self.size.width as usize + at.x as usize);
            self.bytes[start..start + 3].copy_from_slice(&[colour.r(), colour.g(), colour.b()]);
        }
        Ok(())
    }
}

impl Canvas {
    fn fill(&mut self, [x, y]: [i32; 2], [width, height]: [i32; 2], colour: Rgb888) {
        let Ok(()) = self.fill_solid(&Rectangle::new(Point::new(x, y), Size::new(width as u32, height as u32)), colour);
    }

    /// A filled rectangle with a line around it.
    fn framed(&mut self, [x, y]: [i32; 2], [width, height]: [i32; 2], colour: Rgb888) {
        self.fill([x - 1, y - 1], [width + 2, height + 2], INK);
        self.fill([x, y], [width, height], colour);
    }

    fn write(&mut self, text: &str, [x, y]: [i32; 2], alignment: Alignment) {
        let style = TextStyleBuilder::new().alignment(alignment).baseline(Baseline::Middle).build();
        let Ok(_) =
            Text::with_text_style(text, Point::new(x, y), MonoTextStyle::new(&FONT_8X13, INK), style).draw(self);
    }
}

fn width(text: &str) -> i32 {
    text.chars().count() as i32 * LETTER
}

fn shortened(text: &str, most: usize) -> String {
    let text = offsight_workspace::escape(text.trim());
    if text.chars().count() <= most { text } else { text.chars().take(most - 3).chain("...".chars()).collect() }
}

fn shade(fraction: f64) -> Rgb888 {
    let colorous::Color { r, g, b } = colorous::VIRIDIS.eval_continuous(fraction);
    Rgb888::new(r, g, b)
}

/// None of these is on the colour scale.
fn alarm(oddity: Oddity) -> Rgb888 {
    match oddity {
        Oddity::Missing => Rgb888::new(170, 170, 170),
        Oddity::Infinite => Rgb888::new(255, 90, 255),
        Oddity::NotANumber => Rgb888::new(255, 30, 20),
    }
}

/// The labels along a side with their distances in pixels, at round steps that leave `room` pixels for each.
fn ticks(side: &Side, pixels_a_place: f64, room: i32) -> Vec<(i32, String)> {
    let fits = |step: &u64| *step as f64 * pixels_a_place >= room.into();
    let round = (0..13).flat_map(|power| [1, 2, 5].map(|digit| digit * 10_u64.pow(power)));
    let step = match side.length {
        _ if side.period == side.length || side.period == 1 && !side.length.is_power_of_two() => {
            round.clone().find(fits)
        }
        _ if side.period == 1 => (0..42).map(|power| 1 << power).find(fits),
        _ => round.map(|step| step.saturating_mul(side.period)).find(fits),
    };
    let places = (0..side.length).step_by(step.unwrap_or(side.length) as usize);
    places.map(|place| (((place as f64 + 0.5) * pixels_a_place) as i32, (side.label)(place))).collect()
}

/// What a picture shows.
pub struct Picture<'a> {
    pub heat: &'a Heat<'a>,
    pub title: &'a str,
    pub type_name: &'a str,
    pub is_integer: bool,
    pub statistics: &'a ScanStatistics,
    /// The least and greatest finite value.
    pub span: Option<[f64; 2]>,
    pub missing: u64,
}

impl Picture<'_> {
    pub fn write(&self, out: impl Write) -> io::Result<()> {
        let Canvas { size, bytes } = self.draw();
        let mut encoder = png::Encoder::new(out, size.width, size.height);
        encoder.set_color(png::ColorType::Rgb);
        let mut writer = encoder.write_header()?;
        writer.write_image_data(&bytes)?;
        Ok(writer.finish()?)
    }

    /// A cell's height and width in pixels. Cells are square unless that would make the map a thin line.
    fn cell_size(&self) -> [i32; 2] {
        let size = self.heat.size;
        let fitting = [0, 1].map(|side| (WANTED[side] / size[side]).clamp(1, 48));
        let square = fitting[0].min(fitting[1]);
        [0, 1].map(|side| square.max((WANTED[side] / 3 / size[side]).min(fitting[side])) as i32)
    }

    /// A cell of many places shows the one that is furthest from the mean, so that no outlier is lost.
    fn colour(&self, Cell { span: [least, greatest], oddity }: Cell) -> Option<Rgb888> {
        oddity.map(alarm).or_else(|| {
            let ([low, high], mean) = (self.span.filter(|_| least <= greatest)?, self.statistics.mean.unwrap_or(0.0));
            Some(shade(fraction(if greatest - mean >= mean - least { greatest } else { least }, low, high)))
        })
    }

    /// The labels of the colour scale, each with its place from 0 to 1.
    fn scale(&self) -> Vec<(f64, String)> {
        let Some([low, high]) = self.span else { return Vec::new() };
        let steps = if self.is_integer { (high - low).min(4.0) as u32 } else { 4 * u32::from(high > low) };
        let label = |step: u32| {
            let value = between(low, high, f64::from(step) / f64::from(steps.max(1)));
            match self.is_integer {
                true => (fraction(value.round(), low, high), format!("{:.0}", value.round() + 0.0)),
                false => (fraction(value, low, high), rounded(value, high / 4.0 - low / 4.0)),
            }
        };
        (0..=steps).map(label).collect()
    }

    fn legend(&self) -> Vec<(Rgb888, String)> {
        let ScanStatistics { nans, infinities, .. } = self.statistics;
        let counts = [
            (Oddity::NotANumber, nans.count, "NaN"),
            (Oddity::Infinite, infinities.count, "infinite"),
            (Oddity::Missing, self.missing, "without a value"),
        ];
        let present = counts.into_iter().filter(|(_, count, _)| *count > 0);
        present.map(|(oddity, count, what)| (alarm(oddity), format!("{count} {what}"))).collect()
    }

    fn caption(&self) -> String {
        let shape: Vec<String> = self.heat.layout.shape.iter().map(u64::to_string).collect();
        let caption = format!("{}, {}", shortened(self.type_name, 40), shortened(&shape.join(" × "), 40));
        match self.heat.factors {
            [1, 1] => caption,
            [rows, columns] => format!("{caption}; each cell shows the most extreme of {rows} × {columns} values"),
        }
    }

    fn draw(&self) -> Canvas {
        let (heat, layout, cell) = (self.heat, self.heat.layout, self.cell_size());
        let [high, wide] = [0, 1].map(|side| heat.size[side] as i32 * cell[side]);
        let pixels_a_place = [0, 1].map(|side| f64::from(cell[side]) / heat.factors[side] as f64);
        let widest_column = [0, layout.columns.length - 1].map(|end| width(&(layout.columns.label)(end)));
        let rows = ticks(&layout.rows, pixels_a_place[0], 28);
        let columns = ticks(&layout.columns, pixels_a_place[1], widest_column[0].max(widest_column[1]) + 3 * LETTER);
        let (title, caption, scale, legend) = (shortened(self.title, 100), self.caption(), self.scale(), self.legend());
        let rows_title = shortened(&layout.rows.title, 100);

        let left = MARGIN + rows.iter().map(|(_, label)| width(label)).max().unwrap_or(0) + LETTER;
        let (bar, bar_high) = (left + wide + 28, high.max(120));
        let below = TOP + (high + 52).max(bar_high + 24);
        let right = [
            bar + 28 + scale.iter().map(|(_, label)| width(label)).max().unwrap_or(0),
            MARGIN + width(&title) * 9 / LETTER,
            MARGIN + width(&caption).max(width(&rows_title)),
            left + legend.iter().map(|(_, text)| width(text) + 44).sum::<i32>(),
        ];
        let bottom = below + if legend.is_empty() { 0 } else { 28 };
        let size = Size::new((right.into_iter().max().unwrap_or(0) + MARGIN) as u32, bottom as u32);
        let mut canvas = Canvas { size, bytes: vec![255; 3 * size.width as usize * size.height as usize] };

        let Ok(_) =
            Text::new(&title, Point::new(MARGIN, 24), MonoTextStyle::new(&FONT_9X15_BOLD, INK)).draw(&mut canvas);
        canvas.write(&caption, [MARGIN, 42], Alignment::Left);
        self.draw_map(&mut canvas, left, [high, wide]);
        canvas.write(&rows_title, [MARGIN, TOP - 16], Alignment::Left);
        for (y, label) in rows.iter().filter(|(_, label)| !label.is_empty()) {
            canvas.fill([left - 5, TOP + y], [4, 1], INK);
            canvas.write(label, [left - LETTER, TOP + y], Alignment::Right);
        }
        canvas.write(&layout.columns.title, [left + wide / 2, TOP + high + 34], Alignment::Center);
        for (x, label) in columns {
            canvas.fill([left + x, TOP + high + 1], [1, 4], INK);
            canvas.write(&label, [left + x, TOP + high + 14], Alignment::Center);
        }
        if !scale.is_empty() {
            canvas.framed([bar, TOP], [18, bar_high], shade(0.5));
            for y in (0..bar_high).filter(|_| scale.len() > 1) {
                canvas.fill([bar, TOP + y], [18, 1], shade(1.0 - f64::from(y) / f64::from(bar_high - 1)));
            }
        }
        for (place, label) in scale {
            let y = TOP + ((1.0 - place) * f64::from(bar_high - 1)) as i32;
            canvas.fill([bar + 19, y], [4, 1], INK);
            canvas.write(&label, [bar + 28, y], Alignment::Left);
        }
        legend.iter().fold(left, |x, (colour, text)| {
            canvas.framed([x, below], [13, 13], *colour);
            canvas.write(text, [x + 20, below + 7], Alignment::Left);
            x + width(text) + 44
        });
        canvas
    }

    fn draw_map(&self, canvas: &mut Canvas, left: i32, [high, wide]: [i32; 2]) {
        let (heat, [cell_high, cell_wide]) = (self.heat, self.cell_size());
        let corner =
            |at: u64| [left + (at % heat.size[1]) as i32 * cell_wide, TOP + (at / heat.size[1]) as i32 * cell_high];
        canvas.framed([left, TOP], [wide, high], Rgb888::WHITE);
        for (cell, at) in heat.cells.iter().zip(0..) {
            self.colour(*cell).into_iter().for_each(|colour| canvas.fill(corner(at), [cell_wide, cell_high], colour));
        }
        // Lines part the slices of an array with three or more axes.
        let Side { length, period, .. } = heat.layout.rows;
        if period > 1 && cell_high >= 4 {
            for row in (period..length).step_by(period as usize) {
                canvas.fill([left, TOP + row as i32 * cell_high], [wide, 1], Rgb888::WHITE);
            }
        }
        for oddity in [Oddity::Missing, Oddity::Infinite, Oddity::NotANumber] {
            let odd = || heat.cells.iter().zip(0..).filter(|(cell, _)| cell.oddity == Some(oddity));
            if cell_high.min(cell_wide) < 6 && odd().count() <= MAX_RINGS {
                for [x, y] in odd().map(|(_, at)| corner(at)) {
                    let ring = Circle::with_center(Point::new(x + cell_wide / 2, y + cell_high / 2), 15);
                    let Ok(()) = ring.into_styled(PrimitiveStyle::with_stroke(alarm(oddity), 2)).draw(canvas);
                }
            }
        }
    }
}
