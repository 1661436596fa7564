<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE topology SYSTEM "hwloc.dtd">
<topology>
  <object type="Machine" os_index="0" cpuset="0x000000ff" nodeset="0x00000003">
    <distances nbobjs="2" relative_depth="1" latency_base="10.000000">
      <latency value="1.000000"/><latency value="2.100000"/><latency value="2.100000"/><latency value="1.000000"/>
    </distances>
    <object type="NUMANode" os_index="0" cpuset="0x0000000f" nodeset="0x00000001">
      <object type="Socket" os_index="0" cpuset="0x0000000f" nodeset="0x00000001"/>
      <object type="Bridge" os_index="0" bridge_type="0-1" bridge_pci="0000:[00-02]">
        <object type="Bridge" os_index="16" bridge_type="1-1" bridge_pci="0000:[02-02]" pci_busid="0000:00:01.0" pci_type="0604 [8086:6f04] [0000:0000] 01" pci_link_speed="15,753846">
          <object type="PCIDev" os_index="8192" pci_busid="0000:02:00.0" pci_type="0302 [10de:15f8] [10de:118f] a1" pci_link_speed="15,753846"/>
        </object>
      </object>
    </object>
    <object type="NUMANode" os_index="1" cpuset="0x000000f0" nodeset="0x00000002">
      <object type="Socket" os_index="1" cpuset="0x000000f0" nodeset="0x00000002"/>
      <object type="Bridge" os_index="1" bridge_type="0-1" bridge_pci="0000:[80-82]">
        <object type="Bridge" os_index="32" bridge_type="1-1" bridge_pci="0000:[82-82]" pci_busid="0000:80:01.0" pci_type="0604 [8086:6f04] [0000:0000] 01" pci_link_speed="0.000000">
          <object type="PCIDev" os_index="8200" pci_busid="0000:82:00.0" pci_type="0302 [10de:15f8] [10de:118f] a1" pci_link_speed="0.000000"/>
        </object>
      </object>
    </object>
  </object>
</topology>
