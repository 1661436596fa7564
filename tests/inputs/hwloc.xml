<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE topology SYSTEM "hwloc2.dtd">
<topology version="2.0">
  <object type="Machine" cpuset="0x000000ff" nodeset="0x00000003" gp_index="1">
    <info name="HostName" value="alder"/>
    <object type="Package" os_index="0" cpuset="0x0000000f" nodeset="0x00000001" gp_index="2">
      <object type="NUMANode" os_index="0" cpuset="0x0000000f" nodeset="0x00000001" gp_index="3" local_memory="68719476736"/>
      <object type="Bridge" gp_index="4" bridge_type="0-1" bridge_pci="0000:[10-11]">
        <object type="Bridge" gp_index="5" bridge_type="1-1" bridge_pci="0000:[11-11]" pci_busid="0000:10:01.0" pci_type="0604 [8086:347a] [0000:0000] 04" pci_link_speed="31.507692">
          <object type="PCIDev" gp_index="6" pci_busid="0000:11:00.0" pci_type="0302 [10de:20b5] [10de:1533] a1" pci_link_speed="31.507692">
            <object type="OSDev" gp_index="7" name="nvml0" osdev_type="1"/>
          </object>
        </object>
        <object type="PCIDev" gp_index="8" pci_busid="0000:10:02.0" pci_type="0207 [15b3:101b] [15b3:0007] 00" pci_link_speed="31.507692">
          <object type="OSDev" gp_index="9" name="mlx5_0" osdev_type="3"/>
        </object>
      </object>
    </object>
    <object type="Package" os_index="1" cpuset="0x000000f0" nodeset="0x00000002" gp_index="10">
      <object type="NUMANode" os_index="1" cpuset="0x000000f0" nodeset="0x00000002" gp_index="11" local_memory="68719476736"/>
      <object type="Bridge" gp_index="12" bridge_type="0-1" bridge_pci="0000:[90-91]">
        <object type="Bridge" gp_index="13" bridge_type="1-1" bridge_pci="0000:[91-91]" pci_busid="0000:90:01.0" pci_type="0604 [8086:347a] [0000:0000] 04" pci_link_speed="31.507692">
          <object type="PCIDev" gp_index="14" pci_busid="0000:91:00.0" pci_type="0302 [10de:20b5] [10de:1533] a1" pci_link_speed="31.507692">
            <object type="OSDev" gp_index="15" name="nvml1" osdev_type="1"/>
          </object>
        </object>
      </object>
    </object>
  </object>
  <distances2 type="NUMANode" nbobjs="2" kind="5" name="NUMALatency" indexing="os">
    <indexes length="4">0 1 </indexes>
    <u64values length="12">10 21 21 10 </u64values>
  </distances2>
  <distances2 type="OSDev" nbobjs="2" kind="9" name="NVLinkBandwidth" indexing="gp">
    <indexes length="5">7 15 </indexes>
    <u64values length="30">1000000 300000 300000 1000000 </u64values>
  </distances2>
</topology>
