"""Classify the handwritten digits that come with scikit-learn (Alpaydin and Kaynak, UCI)."""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import nearkin as nk

images, new_images, labels, truth = train_test_split(*load_digits(return_X_y=True), random_state=0)
model = nk.KNeighborsClassifier(5, weights="distance").fit(images, labels)

print(f"Accuracy on {len(truth)} unseen digits: {model.score(new_images, truth):.3f}")
print(f"Leave-one-out accuracy on the {len(labels)} others: {model.score(None, labels):.3f}")
distances, rows = model.kneighbors(new_images[:1])
print(f"The first is a {model.predict(new_images[:1])[0]}, because of these training rows:")
for distance, row in zip(distances[0], rows[0], strict=True):
    print(f"  row {row:4}, a {labels[row]}, at distance {distance:.1f}")
