"""Each tenant's help documents, searched by embedding."""

from dataclasses import dataclass, field

from semcache import Embedder
from semcache.embedders import Vector


@dataclass(frozen=True)
class Document:
    id: str
    text: str
    vector: Vector = field(repr=False)


class KnowledgeBase:
    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
        self._documents: dict[str, dict[str, Document]] = {}

    def save_document(self, tenant: str, document_id: str, text: str) -> None:
        self._documents.setdefault(tenant, {})[document_id] = Document(
            document_id, text, self._embedder(text)
        )

    def is_current(self, tenant: str, document: Document) -> bool:
        return self._documents[tenant].get(document.id) is document

    def search_documents(self, tenant: str, question: str, count: int = 2) -> list[Document]:
        """The best match is first."""
        query = self._embedder(question)

        def compute_score(document: Document) -> float:
            return sum(left * right for left, right in zip(query, document.vector, strict=True))

        return sorted(self._documents[tenant].values(), key=compute_score, reverse=True)[:count]
