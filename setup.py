from pathlib import Path

from setuptools import find_packages, setup

ONNX = ["onnx>=1.24", "onnxruntime>=1.32", "onnxscript>=0.7"]
DOCS = ["mkdocs>=1.6,<2", "mkdocstrings[python]>=0.30"]

setup(
    name="concept-models",
    version="0.1.0",
    description="Text classifiers that discover their own concepts and predict from them alone",
    long_description=Path(__file__).with_name("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    python_requires=">=3.11",
    package_dir={"": "src"},
    packages=find_packages("src"),
    package_data={"": ["py.typed", "*.csv", "*.jinja", "*.css", "*.js"]},
    install_requires=[
        "accelerate>=1.16",
        "captum>=0.9",
        "charset-normalizer>=3.4",
        "datasets>=5.2",
        "evaluate>=0.4.6",
        "huggingface-hub>=2.8",
        "jinja2>=3.1",
        "numpy>=2",
        "openai>=3.76",
        "openpyxl>=3.1",
        "psutil>=5.9",
        "pyarrow>=21",
        "python-dateutil>=2.8",
        "regex>=2025.10",
        "rich>=14",
        "safetensors>=0.6",
        "scikit-learn>=1.6",
        "scipy>=1.14",
        "torch>=2.11",
        "tqdm>=4.66",
        "transformers>=5.27,<6",
    ],
    extras_require={
        "docs": DOCS,
        "images": ["pillow>=11"],
        "onnx": ONNX,
        "dev": [
            *DOCS,
            *ONNX,
            "entmax",
            "gensim",
            "hypothesis",
            "mypy",
            "optuna",
            "playwright",
            "pytest",
            "pytest-xdist",
            "ruff",
            "fastapi",
            "uvicorn",
        ],
    },
    entry_points={"console_scripts": ["concept-models = concept_models_cli:main"]},
)
