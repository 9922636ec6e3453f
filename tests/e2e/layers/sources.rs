//! Which of a crate's files uses which. A name is followed through re-exports to the file that defines it. Tests are
//! left out.

use std::{collections::BTreeMap, fs, path::Path};

use syn::{Attribute, Item, UseTree, Visibility, visit::Visit};

/// From the crate's root, which has the empty path.
pub type ModulePath = Vec<String>;
/// A path as the source spells it.
type Spelled = Vec<String>;

#[derive(Default)]
struct File {
    /// What its `use` items have brought in, by name.
    names: BTreeMap<String, Spelled>,
    /// Every path in its code, and every import that is not a re-export.
    uses: Vec<Spelled>,
    /// The types that it has an inherent `impl` for.
    impls: Vec<Spelled>,
    modules: Vec<String>,
}

pub struct Crate(BTreeMap<ModulePath, File>);

impl Crate {
    pub fn read(root: &Path) -> Self {
        let mut files = BTreeMap::new();
        let mut unread = vec![(ModulePath::new(), root.to_owned())];
        while let Some((module, path)) = unread.pop() {
            let mut file = File::default();
            file.visit_file(&syn::parse_file(&fs::read_to_string(path).unwrap()).unwrap());
            for name in &file.modules {
                let child = [module.clone(), vec![name.clone()]].concat();
                let base = root.with_file_name(child.join("/"));
                unread.push((child, if base.is_dir() { base.join("mod.rs") } else { base.with_extension("rs") }));
            }
            files.insert(module, file);
        }
        Self(files)
    }

    /// Pairs of a file and another that it uses.
    pub fn imports(&self) -> Vec<(ModulePath, ModulePath)> {
        self.elsewhere(|file| &file.uses)
    }

    pub fn foreign_impls(&self) -> Vec<String> {
        let describe = |(module, home): (ModulePath, ModulePath)| {
            format!("{} has methods for a type of {}", module.join("::"), home.join("::"))
        };
        self.elsewhere(|file| &file.impls).into_iter().map(describe).collect()
    }

    fn elsewhere(&self, paths: impl Fn(&File) -> &Vec<Spelled>) -> Vec<(ModulePath, ModulePath)> {
        let mut pairs = Vec::new();
        for (module, file) in &self.0 {
            let homes = paths(file).iter().map(|path| self.home_of(module, path));
            pairs.extend(homes.filter(|home| home != module).map(|home| (module.clone(), home)));
        }
        pairs
    }

    /// The file that defines what a path names. For a name from another crate, that is the file which brought it in.
    fn home_of(&self, module: &[String], path: &[String]) -> ModulePath {
        let Some((first, rest)) = path.split_first() else { return module.to_vec() };
        let file = &self.0[module];
        match first.as_str() {
            "crate" => self.home_of(&[], rest),
            "self" => self.home_of(module, rest),
            "super" => self.home_of(&module[..module.len() - 1], rest),
            _ if file.modules.contains(first) => self.home_of(&[module, &path[..1]].concat(), rest),
            _ => match file.names.get(first).filter(|origin| origin[0] != *first) {
                Some(origin) => self.home_of(module, &[origin, rest].concat()),
                None => module.to_vec(),
            },
        }
    }
}

impl File {
    fn add_use(&mut self, tree: &UseTree, mut path: Spelled, is_re_export: bool) {
        let name = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.add_use(&step.tree, path, is_re_export);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|item| self.add_use(item, path.clone(), is_re_export));
            }
            UseTree::Glob(_) => None,
            UseTree::Name(name) if name.ident == "self" => path.last().cloned(),
            UseTree::Name(name) => {
                path.push(name.ident.to_string());
                path.last().cloned()
            }
            UseTree::Rename(rename) => {
                path.push(rename.ident.to_string());
                Some(rename.rename.to_string())
            }
        };
        self.names.extend(name.map(|name| (name, path.clone())));
        if !is_re_export {
            self.uses.push(path);
        }
    }
}

impl Visit<'_> for File {
    fn visit_item(&mut self, item: &Item) {
        match item {
            Item::Mod(module) if is_for_tests(&module.attrs) => {}
            Item::Fn(function) if is_for_tests(&function.attrs) => {}
            Item::Mod(module) if module.content.is_none() => self.modules.push(module.ident.to_string()),
            // The inline modules only gather re-exports.
            Item::Mod(_) => {}
            Item::Use(import) => self.add_use(&import.tree, Vec::new(), !matches!(import.vis, Visibility::Inherited)),
            _ => syn::visit::visit_item(self, item),
        }
    }

    fn visit_item_impl(&mut self, block: &syn::ItemImpl) {
        if let (None, syn::Type::Path(r#type)) = (&block.trait_, &*block.self_ty) {
            self.impls.push(spelled(&r#type.path));
        }
        syn::visit::visit_item_impl(self, block);
    }

    /// `pub(super)` and `pub(crate)` use nothing.
    fn visit_visibility(&mut self, _: &Visibility) {}

    /// A lone lower-case name is a variable, or a function whose import has been counted.
    fn visit_path(&mut self, path: &syn::Path) {
        if path.get_ident().is_none_or(|name| name.to_string().starts_with(char::is_uppercase)) {
            self.uses.push(spelled(path));
        }
        syn::visit::visit_path(self, path);
    }
}

fn spelled(path: &syn::Path) -> Spelled {
    path.segments.iter().map(|segment| segment.ident.to_string()).collect()
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|attribute| match &attribute.meta {
        syn::Meta::List(list) => list.path.is_ident("cfg") && list.tokens.to_string() == "test",
        other => other.path().is_ident("test"),
    })
}
