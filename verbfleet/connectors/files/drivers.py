"""Opens a connection's files. S3's client is an extra, and is imported only here."""

from verbfleet.connectors.files.folder import FolderStore
from verbfleet.connectors.files.store import FileStore
from verbfleet.connectors.link import Link
from verbfleet.errors import Misconfigured


def open_files(link: Link) -> FileStore:
    if link.connection.kind == "folder":
        return FolderStore(link)
    try:
        from verbfleet.connectors.files.bucket import BucketStore
    except ModuleNotFoundError:
        raise Misconfigured("S3 needs an extra: pip install 'verbfleet[s3]'") from None
    return BucketStore(link)
