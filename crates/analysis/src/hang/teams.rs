//! OpenMP's teams: which threads belong together, and which of them wait for which.

use rustc_hash::FxHashMap;

use super::sites::{Site, Sites};
use super::stacks::{Activity, Standing, is_openmp_library};
use super::{Absentees, Barrier, BarrierKind, Party, TeamMember, is_same_place};
use offsight_workspace::Context;

/// LLVM's table of threads keeps some slots for helpers, and has gaps where threads have ended.
const SPARE_SLOTS: u64 = 1024;
/// In LLVM's `kmp_desc_base_t`, the `pthread_t` comes just before the number in the team.
const PTHREAD_BEFORE_NUMBER: u64 = 8;
const NOT_STARTED: &str = "a thread that has yet to start the region looks the same as one that waits at its end";
const BY_STACKS: &str =
    "the runtime's data cannot be read, so the team is taken to be the threads that are in this region";

/// A thread's place in its innermost team, as the runtime's own getters give it.
#[derive(Clone, Copy)]
struct TeamPosition {
    /// Where the team keeps its size, which tells teams apart.
    team: u64,
    size: usize,
    number: u32,
}

#[derive(Clone)]
pub(super) struct Member {
    pub id: TeamMember,
    pub standing: Standing,
}

#[derive(Default)]
pub(super) struct Team {
    pub members: Vec<Member>,
    pub size: Option<usize>,
    /// With LLVM's runtime, the primary thread releases the others from a barrier.
    pub is_llvm: bool,
}

fn party(members: &[&Member]) -> Party {
    Party { count: members.len(), threads: members.iter().map(|member| member.id).collect(), lanes: Vec::new() }
}

impl Site {
    fn is_same(&self, other: &Site) -> bool {
        self.kind == other.kind && is_same_place(self.place.as_ref(), other.place.as_ref())
    }
}

/// Groups in the order of their first members.
fn grouped<'a>(
    members: impl Iterator<Item = &'a Member>,
    alike: impl Fn(&Member, &Member) -> bool,
) -> Vec<Vec<&'a Member>> {
    let mut groups: Vec<Vec<&Member>> = Vec::new();
    for member in members {
        match groups.iter_mut().find(|group| alike(group[0], member)) {
            Some(group) => group.push(member),
            None => groups.push(vec![member]),
        }
    }
    groups
}

impl Member {
    pub fn site(&self) -> Option<&Site> {
        if let Activity::Waiting(site) = &self.standing.activity { Some(site) } else { None }
    }

    fn is_at(&self, site: &Site) -> bool {
        self.site().is_some_and(|own| own.is_same(site))
    }
}

impl Team {
    /// Those that are not at a barrier, apart from one thread.
    pub fn absent_from(&self, site: &Site, apart_from: Option<usize>) -> Vec<Absentees> {
        let absent = self.members.iter().filter(|member| !member.is_at(site) && Some(member.id.thread) != apart_from);
        let alike = |a: &Member, b: &Member| match a.site() {
            Some(site) => b.is_at(site),
            None => {
                let (own, other) = (&a.standing, &b.standing);
                b.site().is_none()
                    && own.calling == other.calling
                    && is_same_place(own.place.as_ref(), other.place.as_ref())
            }
        };
        let describe = |group: Vec<&Member>| {
            let (party, Standing { place, calling, .. }) = (party(&group), group[0].standing.clone());
            match group[0].site() {
                Some(site) => {
                    Absentees { party, place: site.place.clone(), calling: None, other_barrier: Some(site.kind) }
                }
                None => Absentees { party, place, calling, other_barrier: None },
            }
        };
        grouped(absent, alike).into_iter().map(describe).collect()
    }

    pub fn barriers(&self) -> Vec<Barrier> {
        let waiting = self.members.iter().filter(|member| member.site().is_some());
        let barrier = |group: Vec<&Member>| {
            let site = group[0].site()?;
            let missing = self.absent_from(site, None);
            let notes = site.note.into_iter().chain(self.size.is_none().then_some(BY_STACKS)).collect();
            let (kind, place, waiting, team_size) = (site.kind, site.place.clone(), party(&group), self.size);
            (group.len() < self.size.unwrap_or(self.members.len())).then_some(Barrier {
                kind,
                place,
                waiting,
                missing,
                team_size,
                grid: None,
                notes,
            })
        };
        grouped(waiting, |a, b| a.site().is_some_and(|site| b.is_at(site))).into_iter().filter_map(barrier).collect()
    }

    /// The function of its parallel region. A barrier is never inside a task.
    fn body(&self) -> Option<u64> {
        let is_inside = |member: &&Member| member.site().is_some_and(|site| site.kind != BarrierKind::Region);
        let single = self.members.iter().find(|member| member.standing.bodies.len() == 1);
        self.members.iter().find(is_inside).or(single)?.standing.bodies.first().copied()
    }

    /// A worker that has left the region's body waits at its end.
    fn place_outsiders(&mut self) {
        let primary = self.members.iter().find(|member| member.id.number == Some(0));
        let fork = primary.and_then(|primary| primary.standing.fork.clone());
        let has_joined = primary.and_then(Member::site).is_some_and(|site| site.kind == BarrierKind::Region);
        let mut end = fork.unwrap_or(Site { kind: BarrierKind::Region, place: None, note: None });
        end.note = (!has_joined).then_some(NOT_STARTED);
        if !primary.is_some_and(|primary| matches!(primary.standing.activity, Activity::Forking)) {
            let outside = self.members.iter_mut().filter(|it| matches!(it.standing.activity, Activity::Outside));
            outside.for_each(|member| member.standing.activity = Activity::Waiting(end.clone()));
        }
    }
}

/// The addresses of two of a runtime's functions, whether it is a library or linked in.
fn runtime_functions(context: &Context<'_>, names: [&str; 2]) -> Option<[u64; 2]> {
    let modules = context.target().modules();
    let libraries = modules.iter().filter(|module| is_openmp_library(&module.image.file_name()));
    libraries.chain(modules.first()).find_map(|module| {
        let [a, b] = names.map(|name| Some(module.image.scan_for_symbol(name)?.address.wrapping_add(module.bias)));
        Some([a?, b?])
    })
}

/// `global_id` is the thread's index in LLVM's table, which is what its getters make a call for.
fn position_in_team(
    context: &Context<'_>,
    [number, size]: [u64; 2],
    thread_pointer: Option<u64>,
    global_id: Option<u64>,
) -> Option<TeamPosition> {
    let [number, size] = [number, size].map(|getter| context.process.follow_getter(getter, thread_pointer, global_id));
    let (number, size) = (number?.value, size?);
    (number < size.value).then_some(TeamPosition {
        team: size.origin?,
        size: size.value as usize,
        number: number as u32,
    })
}

/// By the threads' indices.
fn llvm_positions(
    context: &Context<'_>,
    getters: [u64; 2],
    pthreads: &FxHashMap<u64, usize>,
) -> FxHashMap<usize, TeamPosition> {
    let position = |global_id: u64| {
        let at = context.process.follow_getter(getters[0], None, Some(global_id))?.origin?;
        let mut words = [[0; 8]; 2];
        at.checked_add(8)?;
        context.target().read(at.checked_sub(PTHREAD_BEFORE_NUMBER)?, words.as_flattened_mut()).ok()?;
        // The entry names its thread, and after the number it repeats its own index.
        let [pthread, numbers] = words.map(u64::from_le_bytes);
        let thread = pthreads.get(&pthread).filter(|_| numbers >> 32 == global_id)?;
        Some((*thread, position_in_team(context, getters, None, Some(global_id))?))
    };
    (0..pthreads.len() as u64 + SPARE_SLOTS).filter_map(position).collect()
}

/// The teams that are in a parallel region.
pub(super) fn teams(context: &Context<'_>) -> Vec<Team> {
    let llvm = runtime_functions(context, ["__kmpc_bound_thread_num", "__kmpc_bound_num_threads"]);
    let gnu = runtime_functions(context, ["omp_get_thread_num", "omp_get_num_threads"]);
    let threads = 0..context.target().threads().len();
    // A snapshot leaves the runtime out.
    if llvm.or(gnu).is_none() && !context.is_snapshot() {
        return Vec::new();
    }
    let pthreads = threads.clone().filter_map(|it| Some((context.process.pthread(it)?, it))).collect();
    let mut positions = llvm.map(|getters| llvm_positions(context, getters, &pthreads)).unwrap_or_default();
    let is_llvm = !positions.is_empty();
    if let Some(getters) = gnu.filter(|_| !is_llvm) {
        let position = |thread| position_in_team(context, getters, Some(context.process.thread_pointer(thread)?), None);
        positions.extend(threads.clone().filter_map(|thread| Some((thread, position(thread)?))));
    }

    let (sites, mut teams) = (Sites::new(context), Vec::<Team>::new());
    let mut indices = FxHashMap::default();
    for thread in threads.take_while(|_| !context.process.monitor.is_cancelled()) {
        let (position, standing) = (positions.get(&thread), sites.standing(thread));
        let Some(key) = position.map(|position| position.team).or(standing.bodies.last().copied()) else { continue };
        let index = *indices.entry(key).or_insert_with(|| {
            teams.push(Team { members: Vec::new(), size: position.map(|position| position.size), is_llvm });
            teams.len() - 1
        });
        let id = TeamMember {
            thread: thread + 1,
            id: context.target().threads()[thread].id,
            number: position.map(|position| position.number),
        };
        teams[index].members.push(Member { id, standing });
    }
    // Idle workers still name the team that they were last in.
    teams.retain(|team| team.members.iter().any(|it| !it.standing.bodies.is_empty() || it.standing.fork.is_some()));
    teams.iter_mut().for_each(Team::place_outsiders);
    add_nested(&mut teams);
    teams
}

/// A thread that has started an inner region is positioned only in that one. Its stack shows the outer one.
fn add_nested(teams: &mut [Team]) {
    let bodies: Vec<Option<u64>> = teams.iter().map(Team::body).collect();
    for (index, body) in bodies.iter().enumerate() {
        let others = teams.iter().enumerate().filter(|(other, _)| *other != index).flat_map(|(_, team)| &team.members);
        let is_nested = |member: &&Member| {
            let own = &member.standing.bodies;
            member.id.number == Some(0) && body.map_or(own.len() > 1, |body| own.contains(&body))
        };
        let mut nested: Vec<Member> = others.filter(is_nested).cloned().collect();
        let team = &mut teams[index];
        let vacancies = team.size.unwrap_or(0).saturating_sub(team.members.len());
        if vacancies > 0 && nested.len() == vacancies {
            let free = (0..).find(|number| team.members.iter().all(|member| member.id.number != Some(*number)));
            for member in &mut nested {
                (member.id.number, member.standing.activity) = (free.filter(|_| vacancies == 1), Activity::Working);
            }
            team.members.extend(nested);
        }
    }
}
