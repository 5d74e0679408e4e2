//! Reads the tables from devices down to warps. Of a lane, only where its sections are is kept.

use std::sync::OnceLock;

use offsight_image::{Bytes, Monitor};
use offsight_target::{Block, Device, FaultingAccess, Grid, Lane, SmException, Warp};
use rustc_hash::FxHashMap;

use super::cubins::{self, Cubins, Listed};
use super::exceptions::FAILED_ASSERT;
use super::sections::{Index, Row, Sections, kind};
use offsight_target::OpenError;

const LANES_PER_WARP: usize = 32;
const MAX_NAME: usize = 256;
const DUMP_AGAIN: &str = "dump again with enough disk space, and let the program end by itself";
/// Where the kernel's parameters are taken to be when a dump does not list the constant banks.
const UNLISTED_BANK: u64 = 0x7100 << 48;

/// Where a grid's address spaces are.
pub(super) struct Spaces {
    pub shared_window: u64,
    pub local_window: u64,
    pub parameter_bank: u64,
    pub parameters_offset: u64,
    pub parameters: Index,
    pub banks: Index,
}

pub(super) struct WarpSections {
    pub lanes: Index,
    pub registers: Index,
    pub predicates: Index,
}

#[derive(Default)]
pub(super) struct Dump {
    pub sections: Sections,
    pub cubins: Cubins,
    pub devices: Vec<Device>,
    pub grids: Vec<Grid>,
    pub blocks: Vec<Block>,
    pub warps: Vec<Warp>,
    pub sm_exceptions: Vec<SmException>,
    /// Before driver 555, an SM's entry has only its number.
    pub lacks_sm_exceptions: bool,
    /// These three run parallel to the grids, the blocks and the warps.
    pub spaces: Vec<Spaces>,
    pub shared_memory: Vec<Index>,
    pub warp_sections: Vec<WarpSections>,
    /// In the order of [`kind::OF_LANE`].
    pub lane_sections: Vec<[Index; 4]>,
    /// By address.
    pub global_memory: Vec<(u64, Index)>,
    /// `CUDBGCoredumpGenerationFlags`, from driver 565 on.
    pub flags: u32,
    pub is_partial: bool,
    /// The first active lane of the warp that faulted or trapped.
    pub culprit: Option<Lane>,
    pub faulting_access: OnceLock<Option<FaultingAccess>>,
}

/// The sections other than lanes' and global memory.
struct Tables<'a> {
    sections: &'a Sections,
    by_owner: FxHashMap<(u32, Index, u32), Index>,
    /// The bytes that are left. Tables that overlap could otherwise describe any number of things.
    budget: usize,
    /// Rows that lack a field that every driver writes, or that name something unknown.
    damaged_rows: usize,
}

type Owner = (Index, u32);

impl<'a> Tables<'a> {
    fn child(&self, kind: u32, (table, row): Owner) -> Index {
        self.by_owner.get(&(kind, table, row)).copied().unwrap_or(0)
    }

    fn spend(&mut self, section: Index) -> Result<(), OpenError> {
        let left = self.budget.checked_sub(self.sections.data(section).len());
        self.budget = left.ok_or_else(|| OpenError::new("its sections overlap", "copy the dump again"))?;
        Ok(())
    }

    fn rows(&mut self, kind: u32, owner: Owner) -> Result<impl Iterator<Item = (Row<'a>, Owner)> + use<'a>, OpenError> {
        let table = self.child(kind, owner);
        self.spend(table)?;
        Ok(self.sections.rows(table).zip((0..).map(move |row| (table, row))))
    }

    fn sound<T>(&mut self, read: Option<T>) -> Option<T> {
        self.damaged_rows += usize::from(read.is_none());
        read
    }
}

impl Dump {
    pub fn read(file: Bytes, monitor: &Monitor) -> Result<(Dump, Vec<OpenError>), OpenError> {
        let (sections, mut warnings) = (Sections::new(file), Vec::new());
        let mut dump = Dump { sections: sections.clone(), ..Dump::default() };
        let mut tables = dump.index(&sections, &mut warnings);
        let strings = sections.all().find(|(section, _)| section.is_strings()).map_or(0, |(_, index)| index);
        let mut listed = Vec::new();
        for (row, device) in tables.rows(kind::DEVICES, (0, 0))? {
            dump.read_device(&mut tables, device, &mut listed)?;
            let text = |offset| {
                let rest = sections.data(strings).get(row.long(offset)? as usize..)?;
                Some(String::from_utf8_lossy(rest[..rest.len().min(MAX_NAME)].split(|byte| *byte == 0).next()?).into())
            };
            let architecture = format!("sm_{}{}", row.word(56).unwrap_or(0), row.word(60).unwrap_or(0));
            dump.devices.push(Device { name: text(0).unwrap_or_else(|| "GPU".into()), architecture });
        }
        if tables.damaged_rows > 0 {
            dump.is_partial = true;
            let cause = format!("{} entries of the dump's tables are damaged, and are left out", tables.damaged_rows);
            warnings.push(OpenError::new(cause, "copy the dump again"));
        }
        dump.flags = Row(sections.data(tables.child(kind::METADATA, (0, 0)))).word(24).unwrap_or(0);
        let is_listed = !listed.is_empty();
        if !is_listed && dump.is_partial {
            listed = cubins::search(&sections.file, monitor);
        }
        if listed.is_empty() && dump.devices.is_empty() {
            let cause = if dump.is_partial { "it is truncated before its first cubin" } else { "it lists no device" };
            return Err(OpenError::new(cause, DUMP_AGAIN));
        }
        dump.cubins = Cubins::load(listed, is_listed, &mut warnings);
        dump.index_lanes();
        dump.culprit = dump.find_culprit();
        Ok((dump, warnings))
    }

    fn index<'a>(&mut self, sections: &'a Sections, warnings: &mut Vec<OpenError>) -> Tables<'a> {
        let size = sections.file.len();
        let mut tables = Tables { sections, by_owner: FxHashMap::default(), budget: size, damaged_rows: 0 };
        let (mut unknown, mut cut) = (std::collections::BTreeSet::new(), 0);
        for (section, index) in sections.all() {
            let Some(kind) = section.kind() else { continue };
            cut += usize::from(section.end_in_file() > size as u64);
            match kind {
                _ if kind::OF_LANE.contains(&kind) => {}
                kind::GLOBAL_MEMORY | kind::MANAGED_MEMORY => self.global_memory.push((section.address(), index)),
                1..=kind::LAST => drop(tables.by_owner.insert((kind, section.owner().0, section.owner().1), index)),
                _ if unknown.len() < 8 => drop(unknown.insert(kind)),
                _ => {}
            }
        }
        self.global_memory.sort_unstable();
        let missing = match (sections.count() as u64, sections.expected) {
            (0, _) => Some("its section headers, which come last, are gone. Types and constants are left, but no lanes and no memory".into()),
            (count, Some(expected)) if count < expected => {
                Some(format!("only {count} of its {expected} section headers are left, so some lanes or memory are gone"))
            }
            _ => (cut > 0).then(|| format!("{cut} of its sections lie past the end of the file")),
        };
        self.is_partial = missing.is_some();
        warnings.extend(missing.map(|missing| OpenError::new(format!("the dump is truncated: {missing}"), DUMP_AGAIN)));
        if !unknown.is_empty() {
            let kinds: Vec<String> = unknown.iter().map(|kind| format!("{:#x}", 0x8000_0000 + kind)).collect();
            let cause = format!("the dump has sections of unknown type {}, which are left out", kinds.join(", "));
            warnings.push(OpenError::new(cause, "the rest is read; a newer offsight may know them"));
        }
        tables
    }

    fn read_device(
        &mut self,
        tables: &mut Tables<'_>,
        device: Owner,
        listed: &mut Vec<Listed>,
    ) -> Result<(), OpenError> {
        let (mut windows, mut modules, mut grids) = (FxHashMap::default(), FxHashMap::default(), FxHashMap::default());
        for (row, context) in tables.rows(kind::CONTEXTS, device)? {
            windows.extend(tables.sound(row.long(0).zip(row.long(8).zip(row.long(16)))));
            for (row, module) in tables.rows(kind::MODULES, context)? {
                let cubin = tables.child(kind::RELOCATED_CUBIN, module);
                tables.spend(cubin)?;
                if let Some(bytes) = tables.sections.bytes(cubin) {
                    modules.insert(row.long(0), listed.len());
                    listed.push(Listed { bytes, is_running: false });
                }
            }
        }
        for (row, owner) in tables.rows(kind::GRIDS, device)? {
            let first_bank = tables.rows(kind::CONSTANT_BANKS, owner)?.find(|(bank, _)| bank.word(12) == Some(0));
            let read = || {
                let (shared_window, local_window) = *windows.get(&row.long(8)?)?;
                let spaces = Spaces {
                    shared_window,
                    local_window,
                    parameter_bank: first_bank.and_then(|(bank, _)| bank.long(0)).unwrap_or(UNLISTED_BANK),
                    parameters_offset: row.long(48)?,
                    parameters: tables.child(kind::PARAMETERS, owner),
                    banks: tables.child(kind::CONSTANT_BANKS, owner),
                };
                let (grid_dim, block_dim) = row.triple(72).zip(row.triple(84))?;
                let (id, entry, cluster_dim) = (row.long(0)?, row.long(24)?, row.triple(104).unwrap_or_default());
                Some((Grid { id, device: self.devices.len(), entry, grid_dim, block_dim, cluster_dim }, spaces))
            };
            let Some((grid, spaces)) = tables.sound(read()) else { continue };
            modules.get(&row.long(32)).into_iter().for_each(|index| listed[*index].is_running = true);
            grids.insert(grid.id, self.grids.len());
            self.grids.push(grid);
            self.spaces.push(spaces);
        }
        for (sm_row, sm) in tables.rows(kind::SMS, device)? {
            let first_block = self.blocks.len();
            for (row, owner) in tables.rows(kind::BLOCKS, sm)? {
                let read = row.long(0).and_then(|id| grids.get(&id)).zip(row.triple(8));
                let Some((&grid, index)) = tables.sound(read) else { continue };
                let first = self.warps.len();
                for (row, warp) in tables.rows(kind::WARPS, owner)? {
                    let read = self.read_warp(tables, row, warp);
                    tables.sound(read);
                }
                let cluster = row.triple(24).unwrap_or_default();
                // Before driver 565, all clusters of a grid have one size.
                let of_grid = self.grids[grid].cluster_dim;
                let own = row.triple(40).filter(|own| !own.contains(&0) && !of_grid.contains(&0));
                let cluster_dim = own.unwrap_or(of_grid);
                self.blocks.push(Block { grid, index, cluster, cluster_dim, warps: first..self.warps.len() });
                self.shared_memory.push(tables.child(kind::SHARED_MEMORY, owner));
            }
            self.read_sm(sm_row, first_block);
        }
        Ok(())
    }

    fn read_sm(&mut self, row: Row<'_>, first_block: usize) {
        match row.word(0).zip(row.word(8)) {
            None => self.lacks_sm_exceptions = true,
            Some((_, 0)) => {}
            Some((sm, exception)) => self.sm_exceptions.push(SmException {
                device: self.devices.len(),
                sm,
                exception,
                error_pc: row.long(16).filter(|_| row.word(12).is_some_and(|is_valid| is_valid != 0)),
                blocks: first_block..self.blocks.len(),
            }),
        }
    }

    fn read_warp(&mut self, tables: &Tables<'_>, row: Row<'_>, owner: Owner) -> Option<()> {
        let [lanes, registers, predicates] =
            [kind::LANES, kind::UNIFORM_REGISTERS, kind::UNIFORM_PREDICATES].map(|kind| tables.child(kind, owner));
        let first = self.warps.last().map_or(0, |warp| warp.lanes.end);
        let count = Some(tables.sections.rows(lanes).len()).filter(|count| *count <= LANES_PER_WARP)?;
        self.warps.push(Warp {
            block: self.blocks.len(),
            lanes: first..first + count,
            valid: row.word(12)?.into(),
            active: row.word(16)?.into(),
            in_driver: row.word(48).unwrap_or(0).into(),
            is_broken: row.word(20)? != 0,
            error_pc: row.long(0).filter(|_| row.word(24).is_some_and(|is_valid| is_valid != 0)),
        });
        self.warp_sections.push(WarpSections { lanes, registers, predicates });
        Some(())
    }

    fn index_lanes(&mut self) {
        let tables: FxHashMap<Index, &Warp> = self.warp_sections.iter().map(|own| own.lanes).zip(&self.warps).collect();
        self.lane_sections = vec![[0; 4]; self.warps.last().map_or(0, |warp| warp.lanes.end)];
        for (section, index) in self.sections.all() {
            let (table, row) = section.owner();
            if let Some(slot) = kind::OF_LANE.iter().position(|kind| Some(*kind) == section.kind())
                && let Some(lane) = tables.get(&table).and_then(|warp| warp.lanes.clone().nth(row as usize))
            {
                self.lane_sections[lane][slot] = index;
            }
        }
    }

    pub fn lane(&self, index: usize) -> Option<Lane> {
        let at = self.warps.partition_point(|warp| warp.lanes.end <= index);
        let warp = self.warps.get(at)?;
        let (block, row) =
            (&self.blocks[warp.block], self.sections.row(self.warp_sections[at].lanes, index - warp.lanes.start)?);
        let (number, exception) = (row.word(16).filter(|number| *number < 32)?, row.word(32)?);
        let has = |mask: u64| mask >> number & 1 == 1;
        Some(Lane {
            index,
            grid: block.grid,
            warp: at,
            block: block.index,
            thread: row.triple(20)?,
            number,
            pc: row.long(0)?,
            exception,
            has_failed_assert: exception == FAILED_ASSERT,
            is_active: has(warp.active),
            // Before driver 575 there is no mask, but only the depth of the driver's calls.
            is_in_driver: has(warp.in_driver) || row.word(40)? > 0 || exception == FAILED_ASSERT && has(warp.active),
        })
    }

    fn lanes_of(&self, warp: &Warp) -> impl Iterator<Item = Lane> {
        warp.lanes.clone().filter_map(|index| self.lane(index))
    }

    /// The first in launch order.
    pub fn first_lane(&self) -> Option<Lane> {
        let blocks = self
            .blocks
            .iter()
            .filter(|block| self.warps[block.warps.clone()].iter().any(|warp| !warp.lanes.is_empty()));
        let block = blocks.min_by_key(|block| (block.grid, block.index[2], block.index[1], block.index[0]))?;
        self.warps[block.warps.clone()].iter().flat_map(|warp| self.lanes_of(warp)).min_by_key(Lane::order)
    }

    /// The warps' tables usually say where to look, which saves reading every lane's entry.
    fn find_culprit(&self) -> Option<Lane> {
        let first = |warps: fn(&Warp) -> bool, lanes: fn(&Lane) -> bool| {
            let all = self.warps.iter().filter(|warp| warps(warp)).flat_map(|warp| self.lanes_of(warp));
            all.filter(lanes).min_by_key(|lane| (!lane.is_active, lane.order()))
        };
        first(|warp| warp.error_pc.is_some() || warp.in_driver != 0, |lane| lane.exception != 0)
            .or_else(|| first(|warp| warp.is_broken || warp.error_pc.is_some(), |_| true))
            .or_else(|| first(|_| true, |lane| lane.exception != 0))
    }
}
