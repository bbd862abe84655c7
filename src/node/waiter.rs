//! The init container of a member that waits beside a legacy one. It needs neither the API nor the keeper.
//! While it runs the pod has no probes, so the old etcd cannot answer for the new.

use std::fs::File;
use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::time::Duration;

use super::legacy_owner::is_in_force;

/// It may wait for days, and the member is down from the moment the old one stops.
const LOOK_EVERY: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub struct Watch {
    /// The kubelet's manifest folder, or systemd's unit folder
    #[arg(long)]
    folder: PathBuf,
    /// The legacy manifest or unit in it
    #[arg(long)]
    legacy: String,
    /// The member's database
    #[arg(long)]
    database: PathBuf,
    /// An address that etcd must be able to listen on
    #[arg(long)]
    listen: Vec<SocketAddr>,
}

impl Watch {
    pub async fn wait(&self) {
        let mut last = String::new();
        while let Err(obstacle) = self.check() {
            if obstacle != last {
                eprintln!("waiting: {obstacle}");
                last = obstacle;
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    /// The ports and the lock are tried only once the owner has let go, so a restarting legacy etcd never meets us there.
    fn check(&self) -> Result<(), String> {
        self.check_owner()?;
        let database = self.database.display();
        let file = File::open(&self.database).map_err(|error| format!("{database} cannot be opened: {error}"))?;
        file.try_lock().map_err(|_| format!("the old etcd still has {database} open; stop it"))?;
        for address in &self.listen {
            TcpListener::bind(address).map_err(|error| format!("{address} is not free: {error}"))?;
        }
        self.check_owner()
    }

    fn check_owner(&self) -> Result<(), String> {
        match is_in_force(&self.folder, &self.legacy) {
            Ok(false) => Ok(()),
            Ok(true) => {
                Err(format!("{} is still in force; remove the manifest, or disable and stop the unit", self.legacy))
            }
            Err(error) => Err(format!("{} cannot be read: {error}", self.folder.display())),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn it_waits_for_the_manifest_the_lock_and_the_port_in_turn() {
        let folder = tempfile::tempdir().unwrap();
        let (manifest, database) = (folder.path().join("old.yaml"), folder.path().join("db"));
        fs::write(&manifest, "").unwrap();
        let (open, port) = (File::create(&database).unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
        let watch = Watch {
            folder: folder.path().into(),
            legacy: "old.yaml".into(),
            database,
            listen: vec![port.local_addr().unwrap()],
        };
        assert!(watch.check().unwrap_err().contains("old.yaml is still in force"));
        open.lock().unwrap();
        fs::remove_file(manifest).unwrap();
        assert!(watch.check().unwrap_err().contains("open"));
        drop(open);
        assert!(watch.check().unwrap_err().contains("is not free"));
        drop(port);
        assert_eq!(watch.check(), Ok(()));
    }
}
