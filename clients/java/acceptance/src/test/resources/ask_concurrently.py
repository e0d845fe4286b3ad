"""Usage: ask_concurrently.py REDIS_URL MODEL_URL ASK_COUNT QUESTION..."""

import asyncio
import sys
from collections import Counter

from openai import AsyncOpenAI, OpenAI

from semcache import AsyncCache

redis_url, model_url, ask_count, *questions = sys.argv[1:]


async def main() -> None:
    model = AsyncOpenAI(base_url=model_url, api_key="unused")
    embeddings = OpenAI(base_url=model_url, api_key="unused").embeddings
    vectors = {text: embeddings.create(model="words", input=text).data[0].embedding for text in questions}
    embedded = set()

    def embed_question(text: str) -> list[float]:
        embedded.add(text)
        if len(embedded) == len(vectors):
            print("every wording has missed", flush=True)
        return vectors[text]

    async def call_model(question: str) -> str | None:
        reply = await model.chat.completions.create(
            model="small", messages=[{"role": "user", "content": question}]
        )
        return reply.choices[0].message.content

    cache = AsyncCache("support", redis_url, embedder=embed_question, timeout=60, embed_timeout=60)
    scope = {"tenant": "租户", "temperature": 0.1 + 0.2, "plan": {"seats": 7.0}}
    asked = (questions[index % len(questions)] for index in range(int(ask_count)))
    answers = await asyncio.gather(*(cache.ask(question, call_model, scope=scope) for question in asked))
    print("answers:", dict(Counter(answer.text for answer in answers)), flush=True)
    await cache.aclose()


asyncio.run(main())
