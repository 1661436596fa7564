//! Made-up fabrics to plant faults in, written as `ibnetdiscover` would without any of topo's code.

use std::collections::BTreeMap;

/// A node whose name has a space is an adapter.
#[derive(Clone, Default)]
pub struct Net {
    cables: Vec<([(String, usize); 2], &'static str)>,
    guids: BTreeMap<String, usize>,
    last_port: BTreeMap<String, usize>,
}

impl Net {
    /// Hosts `n1`..., with `mlx5_R` on `leafG-R`. Each leaf has two cables to each of four spines.
    pub fn rails(groups: usize, hosts: usize, rails: usize) -> Self {
        Self::planes(groups, hosts, rails, &[""])
    }

    /// As [`Self::rails`], with a port of each adapter on each plane.
    pub fn planes(groups: usize, hosts: usize, rails: usize, planes: &[&str]) -> Self {
        let mut net = Self::default();
        for (group, rail) in (0..groups).flat_map(|group| (0..rails).map(move |rail| (group, rail)))
        {
            for plane in planes {
                let leaf = format!("leaf{}-{rail}{plane}", group + 1);
                for host in 1..=hosts {
                    net.plug(&format!("n{} mlx5_{rail}", group * hosts + host), &leaf);
                }
                (0..8).for_each(|uplink| net.plug(&leaf, &format!("spine{}{plane}", uplink / 2)));
            }
        }
        net
    }

    fn socket(&mut self, node: &str) -> (String, usize) {
        let next = 0x1000 + self.guids.len() * 16;
        self.guids.entry(node.to_owned()).or_insert(next);
        let port = self.last_port.entry(node.to_owned()).or_default();
        *port += 1;
        (node.to_owned(), *port)
    }

    pub fn plug(&mut self, a: &str, b: &str) {
        let ends = [self.socket(a), self.socket(b)];
        self.cables.push((ends, "4xHDR"));
    }

    fn between(&self, a: &str, b: &str) -> usize {
        let found = self
            .cables
            .iter()
            .position(|([x, y], _)| x.0 == a && y.0.starts_with(b));
        found.unwrap_or_else(|| panic!("no cable from {a} to {b}"))
    }

    pub fn unplug(&mut self, a: &str, b: &str) {
        self.cables.remove(self.between(a, b));
    }

    pub fn remove(&mut self, node: &str) {
        self.cables
            .retain(|(ends, _)| ends.iter().all(|end| end.0 != node));
    }

    /// Moves the far end of a cable.
    pub fn replug(&mut self, a: &str, old: &str, new: &str) {
        let cable = self.between(a, old);
        self.cables[cable].0[1] = self.socket(new);
    }

    /// Exchanges two adapters' cables.
    pub fn swap(&mut self, a: &str, b: &str) {
        let (a, b) = (self.between(a, ""), self.between(b, ""));
        let socket = self.cables[a].0[1].clone();
        self.cables[a].0[1] = std::mem::replace(&mut self.cables[b].0[1], socket);
    }

    pub fn slow(&mut self, a: &str, b: &str, speed: &'static str) {
        let cable = self.between(a, b);
        self.cables[cable].1 = speed;
    }

    pub fn guid(&self, node: &str) -> usize {
        self.guids[node]
    }

    pub fn dump(&self) -> String {
        let id = |node: &str| {
            format!(
                "\"{}-{:016x}\"",
                if node.contains(' ') { 'H' } else { 'S' },
                self.guid(node)
            )
        };
        let mut records: BTreeMap<&str, String> = BTreeMap::new();
        for ([a, b], speed) in &self.cables {
            for ((node, port), (peer, peer_port)) in [(a, b), (b, a)] {
                let guid = if node.contains(' ') {
                    format!("({:x})", self.guid(node) + port)
                } else {
                    String::new()
                };
                let line = format!(
                    "[{port}]{guid}\t{}[{peer_port}]\t# \"{peer}\" lid 1 {speed}\n",
                    id(peer)
                );
                records.entry(node).or_default().push_str(&line);
            }
        }
        let record = |(node, ports): (&str, String)| {
            let kind = if node.contains(' ') { "Ca" } else { "Switch" };
            format!("{kind}\t64 {}\t# \"{node}\"\n{ports}\n", id(node))
        };
        records.into_iter().map(record).collect()
    }
}
