"""The text of PDF and Office files."""

from switchboard.common.documents.document import HEAD_BYTES, Document, is_document, is_document_file
from switchboard.common.documents.reader import DocumentReader

__all__ = ["HEAD_BYTES", "Document", "DocumentReader", "is_document", "is_document_file"]
