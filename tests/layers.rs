//! Dependencies point down, with no exception and no circle. See "Layout" in docs/architecture.md.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use syn::visit::{self, Visit};

/// From the top. A module may use those of later layers, and those of its own unless that makes a circle.
const LAYERS: [&str; 7] = [
    "cli agents top",
    "daemon",
    "backend store notify schedule drivers keeper client config http programs",
    "protocol",
    "model",
    "sys",
    "error",
];

type Module = Vec<String>;

/// The paths that a file names, outside its tests.
#[derive(Default)]
struct Paths(Vec<Module>);

impl Paths {
    fn add_tree(&mut self, mut prefix: Module, tree: &syn::UseTree) {
        match tree {
            syn::UseTree::Path(path) => {
                prefix.push(path.ident.to_string());
                self.add_tree(prefix, &path.tree);
            }
            syn::UseTree::Group(group) => {
                group.items.iter().for_each(|item| self.add_tree(prefix.clone(), item))
            }
            syn::UseTree::Name(syn::UseName { ident })
            | syn::UseTree::Rename(syn::UseRename { ident, .. }) => {
                self.0.push([prefix, vec![ident.to_string()]].concat());
            }
            syn::UseTree::Glob(_) => self.0.push(prefix),
        }
    }
}

impl Visit<'_> for Paths {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_tree(Vec::new(), &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.0.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    fn visit_item_mod(&mut self, _: &syn::ItemMod) {}

    fn visit_visibility(&mut self, _: &syn::Visibility) {}
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let paths = entries.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] });
    paths.filter(|path| path.extension().is_some_and(|ending| ending == "rs")).collect()
}

/// Each module of the library, with the paths that it names, from the crate's root where they are its own.
fn modules() -> BTreeMap<Module, Vec<Module>> {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut modules = BTreeMap::new();
    for file in files(&source).into_iter().filter(|file| !file.starts_with(source.join("bin"))) {
        let relative = file.strip_prefix(&source).unwrap().with_extension("");
        let mut module: Module = relative.iter().map(|part| part.to_string_lossy().into_owned()).collect();
        module.pop_if(|last| last == "mod" || last == "lib");
        let mut paths = Paths::default();
        paths.visit_file(&syn::parse_file(&fs::read_to_string(&file).unwrap()).unwrap());
        let absolute = |path: Module| match path.iter().take_while(|part| *part == "super").count() {
            0 => path,
            up => [&["crate".into()], &module[..module.len() - up], &path[up..]].concat(),
        };
        modules.insert(module.clone(), paths.0.into_iter().map(absolute).collect());
    }
    modules
}

/// Between the children of one module, each with all that is below it.
fn uses() -> BTreeMap<Module, BTreeSet<Module>> {
    let (modules, mut uses) = (modules(), BTreeMap::<_, BTreeSet<_>>::new());
    for (user, paths) in &modules {
        for used in paths.iter().filter_map(|path| path.strip_prefix(&["crate".into()])) {
            let depth = user.iter().zip(used).take_while(|(one, other)| one == other).count() + 1;
            if let (Some(user), Some(used)) = (user.get(..depth), used.get(..depth))
                && modules.contains_key(used)
            {
                uses.entry(user.to_vec()).or_default().insert(used.to_vec());
            }
        }
    }
    uses
}

#[test]
fn no_module_uses_a_higher_layer() {
    let layer = |module: &Module| {
        let found = LAYERS.iter().position(|layer| layer.split(' ').any(|name| name == module[0]));
        found.unwrap_or_else(|| panic!("{module:?} is in no layer"))
    };
    let uses = uses();
    assert!(uses[&vec!["daemon".to_owned()]].contains(&vec!["store".to_owned()]));
    for (user, used) in &uses {
        assert_eq!(used.iter().find(|used| layer(used) < layer(user)), None, "{user:?} uses it");
    }
}

#[test]
fn no_modules_use_each_other_in_a_circle() {
    let mut left = uses();
    loop {
        let users: BTreeSet<_> = left.keys().cloned().collect();
        left.retain(|_, used| !used.is_disjoint(&users));
        let still_used: BTreeSet<_> = left.values().flatten().cloned().collect();
        left.retain(|user, _| still_used.contains(user));
        if left.len() == users.len() {
            break;
        }
    }
    assert_eq!(left.keys().map(|module| module.join("/")).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn the_model_has_no_io_and_no_clock_and_only_sys_is_unsafe() {
    for (module, paths) in
        modules().iter().filter(|(module, _)| module.first().is_some_and(|top| top == "model"))
    {
        let is_impure = |path: &&Module| match &path.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["std", "fs" | "io" | "env" | "net" | "thread", ..] | ["tokio" | "rustix", ..] => true,
            [.., "Timestamp" | "Instant" | "SystemTime" | "ZonedDateTime", "now"] => true,
            ["crate", "sys", rest @ ..] => {
                !matches!(rest, ["process", "Identity" | "Usage"] | ["world", "World"])
            }
            _ => false,
        };
        assert_eq!(paths.iter().find(is_impure), None, "in {module:?}");
    }
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for file in files(&source).into_iter().filter(|file| !file.starts_with(source.join("sys"))) {
        assert!(!fs::read_to_string(&file).unwrap().contains("unsafe_code"), "{file:?}");
    }
}
