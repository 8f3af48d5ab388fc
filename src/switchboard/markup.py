"""HTML as plain text."""

from switchboard.common.documents.markup import fragment, html_text, spell_out, tree_text

__all__ = ["fragment", "html_text", "spell_out", "tree_text"]
