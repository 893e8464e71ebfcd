//! Globs, braces, and lists with commas.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::folder::{Choose, children, descend, is_chosen};
use super::{Found, Result};
use crate::file_system::{Entry, if_found};
use crate::location::{Location, Unreadable, is_hidden};
use crate::partition_folder::PartitionFolder;

const WILDCARDS: [char; 3] = ['*', '?', '['];

pub(super) fn find(input: &Path, choose: Choose) -> Result<Vec<Found>> {
    let location = parse(input)?;
    let missing = match location.entry() {
        Ok(entry) => return Ok(vec![(location, entry)]),
        Err(error) => error,
    };
    // A long list or pattern is not even a valid name, so any error may only mean that it is not literal.
    let text = input.to_str().unwrap_or_default();
    let parts = split_at_commas(text);
    let mut found = Vec::new();
    if parts.len() > 1 {
        for part in parts.iter().map(|part| part.trim()).filter(|part| !part.is_empty()) {
            found.extend(find(part.as_ref(), choose)?);
        }
    } else if text.contains(WILDCARDS) || text.contains('{') {
        let left_some_out = AtomicBool::new(false);
        let noting = |folder: &_| choose(folder).inspect(|&chosen| _ = left_some_out.fetch_or(!chosen, Relaxed));
        for pattern in expand_braces(text) {
            found.extend(matches(&parse(pattern.as_ref())?, &noting)?);
        }
        if found.is_empty() && left_some_out.into_inner() {
            return Ok(found);
        }
        found.sort_by(|a, b| a.0.cmp(&b.0));
        found.dedup_by(|a, b| a.0 == b.0);
    } else {
        return Err(location.unreadable(missing));
    }
    if found.is_empty() { Err(location.unreadable("no file matches the pattern")) } else { Ok(found) }
}

fn parse(input: &Path) -> Result<Location> {
    Location::parse(input).map_err(|error| Unreadable { path: input.to_owned(), cause: error.to_string() })
}

/// Goes down a name at a time, and lists only the folders that a wildcard applies to.
fn matches(pattern: &Location, choose: Choose) -> Result<Vec<Found>> {
    // An entry is known only where a listing has told it.
    let mut places = vec![(pattern.join("/"), None)];
    for step in pattern.path().iter().skip(1) {
        let mut next = Vec::new();
        for (folder, entry) in places.into_iter().filter(|(_, entry)| matches!(entry, None | Some(Entry::Folder))) {
            let Some(glob) = step.to_str().filter(|step| step.contains(WILDCARDS)) else {
                next.push((folder.join(step), None));
                continue;
            };
            if entry.is_none() && !matches!(entry_at(&folder)?, Some(Entry::Folder)) {
                continue;
            }
            if !is_chosen(&folder, choose)? {
                continue;
            } else if glob == "**" {
                next.extend(folders_from(folder, choose)?.into_iter().map(|folder| (folder, Some(Entry::Folder))));
                continue;
            }
            let mut inside = children(&folder)?;
            if inside.iter().any(|(name, _)| name == step) {
                inside.retain(|(name, _)| name == step);
            } else {
                let glob = glob::Pattern::new(&glob.replace("[^", "[!")).map_err(|error| pattern.unreadable(error))?;
                inside.retain(|(name, _)| glob.matches(&name.to_string_lossy()) && is_hidden(name) == is_hidden(step));
            }
            next.extend(inside.into_iter().map(|(name, entry)| (folder.join(name), Some(entry))));
        }
        places = next;
    }
    let mut found = Vec::new();
    for (location, entry) in places.into_iter().filter(|(place, _)| !place.path().file_name().is_some_and(is_hidden)) {
        let entry = if entry.is_some() { entry } else { entry_at(&location)? };
        match entry {
            // So that a file is found once, though the pattern may match both it and its folder.
            Some(Entry::Folder) if pattern.path().iter().any(|step| step == "**") => {
                let files = if is_chosen(&location, choose)? { all_below(location, choose)? } else { Vec::new() };
                found.extend(files);
            }
            entry => found.extend(entry.map(|entry| (location, entry))),
        }
    }
    Ok(found)
}

fn all_below(folder: Location, choose: Choose) -> Result<Vec<Found>> {
    Ok(descend(folder, choose, &|name| !is_hidden(name) || PartitionFolder::parse(name).is_some())?
        .into_iter()
        .map(|(found, _)| found)
        .collect())
}

/// `root`, and each folder below it that leads to a file.
fn folders_from(root: Location, choose: Choose) -> Result<BTreeSet<Location>> {
    let mut folders = BTreeSet::new();
    for (file, _) in all_below(root.clone(), choose)? {
        let above = file.path().ancestors().skip(1).take_while(|folder| folder.starts_with(root.path()));
        folders.extend(above.map(|folder| root.join(folder)));
    }
    Ok(folders)
}

fn entry_at(location: &Location) -> Result<Option<Entry>> {
    match if_found(location.entry()) {
        Err(error) if error.kind() == io::ErrorKind::NotADirectory => Ok(None),
        entry => entry.map_err(|error| location.unreadable(error)),
    }
}

/// Splits at the commas that are outside braces.
fn split_at_commas(text: &str) -> Vec<&str> {
    let mut depth = 0;
    let is_separator = |character| {
        depth += i32::from(character == '{') - i32::from(character == '}');
        character == ',' && depth == 0
    };
    text.split(is_separator).collect()
}

/// `a{b,c}` becomes `ab` and `ac`. Inner braces go first, so nesting yields repeats.
fn expand_braces(pattern: &str) -> Vec<String> {
    let group = pattern.split_once('}').and_then(|(head, after)| Some((head.rsplit_once('{')?, after)));
    let Some(((before, choices), after)) = group else { return vec![pattern.to_owned()] };
    choices.split(',').flat_map(|choice| expand_braces(&format!("{before}{choice}{after}"))).collect()
}
