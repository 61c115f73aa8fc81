"""Telling the file systems on which SQLite's write-ahead log cannot be trusted."""

from pathlib import Path

import psutil

# The log's index is shared through mapped memory and guarded by file locks. These keep neither coherent.
_REMOTE = {
    *("nfs", "nfs4", "cifs", "smb3", "smbfs", "afpfs", "afs", "webdav", "davfs", "ceph", "glusterfs", "lustre"),
    *("sshfs", "s3fs", "gcsfuse", "rclone", "blobfuse", "blobfuse2", "mountpoint-s3", "juicefs", "ceph-fuse"),
}


def network_file_system(folder: Path) -> str | None:
    """The type of the folder's file system, if it is known to be a remote one."""
    folder = folder.resolve()
    above = [each for each in psutil.disk_partitions(all=True) if folder.is_relative_to(each.mountpoint)]
    # Of several mounts at one place, the last is the one in effect.
    kind = max(reversed(above), key=lambda each: len(each.mountpoint)).fstype if above else ""
    return kind if kind.removeprefix("fuse.") in _REMOTE else None
