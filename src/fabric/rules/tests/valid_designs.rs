//! A seeded sweep of valid designs, most of them sparse, none of which has lost an uplink.

use crate::fabric::graph::Fabric;
use crate::fabric::readers;
use crate::fabric::rules::uplinks_short;
use crate::findings::Outcome;
use crate::testing::sweeps;

/// A design's text, with random counts. Not all that it gives are valid.
fn design(random: &mut fastrand::Rng) -> String {
    let nics = ["single", "dual-port", "two-nics"][random.usize(..3)];
    let pods = random.u8(0..=3).max(1);
    let mut text = format!(
        "schema = 'topo.fabric.design/1'\nnics = '{nics}'\nport_gbits_per_s = 200\npods = {pods}\n\
         rail_optimised = {}\ngpus_per_host = {}\n",
        random.u8(..3) > 0,
        1 << random.u8(..4),
    );
    let (planes, above) = (1 + u8::from(nics != "single"), u8::from(pods > 1));
    for (key, most) in [
        ("planes", planes),
        ("hosts_per_group", 4),
        ("groups_per_pod", 4),
        ("leaf_uplinks", 8),
        ("spines", 8),
        ("spine_uplinks", 6 * above),
        ("cores", 8 * above),
    ] {
        text += &format!("{key} = {}\n", random.u8(most.min(1)..=most));
    }
    text
}

#[test]
fn no_valid_design_is_short_of_uplinks() {
    let mut random = fastrand::Rng::with_seed(1);
    let designs = std::iter::repeat_with(|| design(&mut random));
    let valid = designs.filter_map(|text| Some((readers::read(&text, "").ok()?, text)));
    for (mut cabling, text) in valid.take(sweeps::cases(900)) {
        let designed = Fabric::new(cabling.clone());
        assert_eq!(uplinks_short::find(&designed), Outcome::CLEAN, "{text}");
        // A dump states no tiers. It cannot tell a core from a leaf that was built for no host.
        let is_loaded = |leaf| {
            let mut cables = cabling.cables.iter().map(|cable| &cable.ends);
            cables.any(|[from, to]| to.node == leaf && cabling.nodes[from.node].host.is_some())
        };
        let mut nodes = cabling.nodes.iter().enumerate();
        if nodes.all(|(index, node)| node.tier != Some(1) || is_loaded(index)) {
            cabling.nodes.iter_mut().for_each(|node| node.tier = None);
            let outcome = uplinks_short::find(&Fabric::new(cabling));
            assert_eq!(outcome.faults(), [], "as a dump: {text}");
        }
    }
}
