"""A deterministic embedder, sample questions and mock models."""

import random
import re

STOP_WORDS = {"how", "do", "can", "i", "the", "a", "my", "please", "what", "is"}
QUESTION, PARAPHRASE = "How do I reset my password?", "How can I reset my password?"


def embed_text(text):
    """A sum of random word vectors: texts that differ only in stop words or digits score about 0.98."""
    total = [0.0] * 48
    for word in re.findall(r"\w+", text.lower()):
        weight, rng = 0.2 if word in STOP_WORDS or word.isdigit() else 1.0, random.Random(word)
        total = [value + weight * rng.gauss(0, 1) for value in total]
    return total


def generate_question(seed):
    """A question that is unrelated to that of any other `seed`."""
    rng = random.Random(seed)
    return "How do I " + " ".join("".join(rng.choices("bdfgklmprstaeiou", k=7)) for _ in range(3)) + "?"


class MockModel:
    """Returns `answer`, and records each question."""

    def __init__(self, answer="Open Settings."):
        self.answer, self.questions = answer, []

    def __call__(self, question):
        self.questions.append(question)
        return self.answer

    async def call_async(self, question):
        return self(question)


def fail_on_miss(question):
    raise AssertionError(f"expected a hit, but the model was called with {question!r}")
