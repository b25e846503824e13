"""Meta-tuning: training a model to answer the Yes/No label descriptions of classification datasets.

The method is that of Zhong et al. (arXiv 2104.04670). Terms:

- A *description* is a Yes/No question that defines a label. An *example* is a description, a text and the answer.
- A *similarity group* is a set of related datasets, which are held out from training together.
- A *run* trains one model. Its *record* (`meta_tuning.json`) lists the arguments and the datasets that it used.
"""
