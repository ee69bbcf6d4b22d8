"""Write 200 students' answers to 15 questions, from a two-parameter logistic model."""

from pathlib import Path

import numpy as np
import polars as pl

HERE = Path(__file__).parent
STUDENTS, QUESTIONS = 200, 15

rng = np.random.default_rng(12)
ability = rng.normal(size=STUDENTS)
difficulty = rng.permutation(np.linspace(-1.5, 1.5, QUESTIONS))
discrimination = rng.permutation(np.linspace(0.2, 2.6, QUESTIONS))
student, question = np.divmod(np.arange(STUDENTS * QUESTIONS), QUESTIONS)
mean = 1 / (1 + np.exp(-discrimination[question] * (ability[student] - difficulty[question])))
correct = (rng.random(len(mean)) < mean).astype(int)

table = pl.DataFrame({"student": student + 1, "question": question + 1, "correct": correct})
table.write_csv(HERE / "data/answers.csv")
