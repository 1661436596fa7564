//! PCI addresses and identifiers.

use super::BadValue;
use std::fmt;
use std::str::FromStr;

/// An address has five bits for the device, and three for the function.
const DEVICES_ON_A_BUS: u8 = 32;
const FUNCTIONS_OF_A_DEVICE: u8 = 8;

/// The address of one PCI function. Intel VMD numbers its domains from 0x10000.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PciAddress {
    pub domain: u32,
    pub bus: u8,
    pub device: u8,
    pub function: u8,
}

impl PciAddress {
    /// Reads NCCL's bus id, which is the address's hex digits run together.
    pub fn from_bus_id(digits: &str) -> Option<Self> {
        let id = u64::from_str_radix(digits, 16).ok()?;
        let (domain, bus, device) = (id >> 20, id >> 12 & 0xff, id >> 4 & 0xff);
        format!("{domain:04x}:{bus:02x}:{device:02x}.{:x}", id & 0xf)
            .parse()
            .ok()
    }

    /// Function 0 of the same card.
    pub fn card(self) -> Self {
        Self {
            function: 0,
            ..self
        }
    }

    /// The bus that it is on, which need not be a root bus.
    pub fn on_bus(self) -> RootBus {
        RootBus {
            domain: self.domain,
            bus: self.bus,
        }
    }

    /// Whether it is in domain `ffff`, where topology files put the switches that they make up.
    pub fn is_invented(self) -> bool {
        self.domain == 0xffff
    }
}

/// Hex digits alone: `from_str_radix` would also take a sign.
fn hex(text: &str) -> Option<u32> {
    let add = |value: u32, byte: u8| {
        value
            .checked_mul(16)?
            .checked_add(char::from(byte).to_digit(16)?)
    };
    text.bytes().try_fold(0, add).filter(|_| !text.is_empty())
}

/// As `rsplit_once`, which is slow to start on a text so short.
fn split_last(text: &str, mark: u8) -> Option<(&str, &str)> {
    let at = text.bytes().rposition(|byte| byte == mark)?;
    Some((&text[..at], &text[at + 1..]))
}

fn byte(text: &str) -> Option<u8> {
    hex(text)?.try_into().ok()
}

impl FromStr for PciAddress {
    type Err = BadValue;

    /// Takes any case, any number of domain digits, and no domain.
    fn from_str(text: &str) -> Result<Self, BadValue> {
        let parse = || {
            let (rest, function) = split_last(text.trim(), b'.')?;
            let (rest, device) = split_last(rest, b':')?;
            let (domain, bus) = split_last(rest, b':').unwrap_or(("0", rest));
            Some(Self {
                domain: hex(domain)?,
                bus: byte(bus)?,
                device: byte(device).filter(|device| *device < DEVICES_ON_A_BUS)?,
                function: byte(function).filter(|function| *function < FUNCTIONS_OF_A_DEVICE)?,
            })
        };
        parse().ok_or_else(|| BadValue::new(text, "a PCI address such as 0000:07:00.0"))
    }
}

impl fmt::Display for PciAddress {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{:02x}.{}", self.on_bus(), self.device, self.function)
    }
}
stored_as_text!(PciAddress, "a PCI address such as 0000:07:00.0");

/// A bus with its domain. Most are those that a host bridge starts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RootBus {
    pub domain: u32,
    pub bus: u8,
}

impl FromStr for RootBus {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        let parse = || {
            let (domain, bus) = text.split_once(':')?;
            Some(Self {
                domain: hex(domain)?,
                bus: byte(bus)?,
            })
        };
        parse().ok_or_else(|| BadValue::new(text, "a PCI bus such as 0000:40"))
    }
}

impl fmt::Display for RootBus {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:04x}:{:02x}", self.domain, self.bus)
    }
}
stored_as_text!(RootBus, "a PCI domain and bus such as 0000:40");

/// A vendor or device number.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PciId(pub u16);

impl PciId {
    pub const NVIDIA: Self = Self(0x10de);
    pub const AMD: Self = Self(0x1002);
    pub const INTEL: Self = Self(0x8086);
    pub const MELLANOX: Self = Self(0x15b3);
    pub const AMAZON: Self = Self(0x1d0f);
    pub const IBM: Self = Self(0x1014);
    /// Broadcom's PCIe switches have the id that it got with LSI.
    pub const BROADCOM_LSI: Self = Self(0x1000);
}

impl FromStr for PciId {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        hex(text.trim().trim_start_matches("0x"))
            .and_then(|id| id.try_into().ok())
            .map(Self)
            .ok_or_else(|| BadValue::new(text, "a PCI id such as 10de"))
    }
}

impl fmt::Display for PciId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:04x}", self.0)
    }
}
stored_as_text!(PciId, "a PCI vendor or device id such as 10de");

/// What kind of device a function is: its base class and subclass, without the programming
/// interface.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PciClass(pub u16);

/// Base classes, the high byte of a class.
mod base {
    pub const NETWORK: u16 = 0x02;
    pub const DISPLAY: u16 = 0x03;
    pub const SYSTEM: u16 = 0x08;
    pub const SIGNAL_PROCESSING: u16 = 0x11;
    pub const ACCELERATOR: u16 = 0x12;
}

impl PciClass {
    pub const NVME: Self = Self(0x0108);
    pub const ETHERNET: Self = Self(0x0200);
    pub const INFINIBAND: Self = Self(0x0207);
    pub const GPU_3D: Self = Self(0x0302);
    pub const VGA: Self = Self(0x0300);
    pub const HOST_BRIDGE: Self = Self(0x0600);
    /// A PCI-to-PCI bridge, which every root port and switch port is.
    pub const BRIDGE: Self = Self(0x0604);
    pub const DMA: Self = Self(0x0801);
    /// NVSwitches and POWER's NVLink units have this class.
    pub const OTHER_BRIDGE: Self = Self(0x0680);
    const CO_PROCESSOR: Self = Self(0x0b40);
    /// Early InfiniBand cards call themselves serial buses.
    const INFINIBAND_BUS: Self = Self(0x0c06);

    fn base(self) -> u16 {
        self.0 >> 8
    }

    /// Whether it is a display or 3D controller, as NVIDIA's GPUs are.
    pub fn is_display(self) -> bool {
        self.base() == base::DISPLAY
    }

    /// Whether it is a NIC of any kind.
    pub fn is_network(self) -> bool {
        self.base() == base::NETWORK || self.is_infiniband()
    }

    /// Whether it is either of InfiniBand's two classes.
    pub fn is_infiniband(self) -> bool {
        self == Self::INFINIBAND || self == Self::INFINIBAND_BUS
    }

    /// Whether it is a class that a GPU can have.
    pub fn is_accelerator(self) -> bool {
        self.is_display() || self.base() == base::ACCELERATOR || self == Self::CO_PROCESSOR
    }

    /// Whether it is a class that CPUs give their own registers and counters. DMA engines are not
    /// counted, since a NIC's Data Direct function is one.
    pub fn is_part_of_cpu(self) -> bool {
        matches!(self.base(), base::SYSTEM | base::SIGNAL_PROCESSING) && self != Self::DMA
    }

    /// A plain name for a device of this class.
    pub fn describe(self) -> &'static str {
        match self.0.to_be_bytes() {
            [0x01, 0x08] => "NVMe drive",
            [0x01, _] => "storage controller",
            _ if self.is_network() => "network adapter",
            [0x03, _] => "display device",
            [0x04, _] => "multimedia device",
            [0x06, 0x00] => "host bridge",
            [0x06, _] => "bridge",
            [0x08 | 0x11, _] => "system device",
            [0x0c, 0x03] => "USB controller",
            _ if self.is_accelerator() => "accelerator",
            _ => "device",
        }
    }
}

impl FromStr for PciClass {
    type Err = BadValue;

    /// Takes two digits for a base class, four, or six as sysfs and NCCL write them.
    fn from_str(text: &str) -> Result<Self, BadValue> {
        let digits = text.trim().trim_start_matches("0x");
        let class = match digits.len() {
            2 => hex(digits).map(|base| base << 8),
            4 => hex(digits),
            6 => hex(digits).map(|full| full >> 8),
            _ => None,
        };
        class
            .map(|class| Self(class as u16))
            .ok_or_else(|| BadValue::new(text, "a PCI class such as 0302"))
    }
}

impl fmt::Display for PciClass {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:04x}", self.0)
    }
}
stored_as_text!(PciClass, "a PCI class and subclass such as 0302");

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_compared_as_numbers() {
        for (text, canonical) in [
            ("00000000:1A:00.0", "0000:1a:00.0"),
            ("1a:00.1", "0000:1a:00.1"),
            ("10000:00:04.0", "10000:00:04.0"),
        ] {
            assert_eq!(text.parse::<PciAddress>().unwrap().to_string(), canonical);
        }
    }

    #[test]
    fn the_drivers_hidden_peer_is_no_address() {
        for text in ["FFFFFFFF:FF:FF.0", "", "0000:00:00.8", "0000:+1:00.0"] {
            assert!(text.parse::<PciAddress>().is_err(), "{text}");
        }
    }
}
