"""Loss functions. A new loss goes here; a method's `losses` only chooses among them and weights them."""

import torch
from torch import Tensor
from torch.nn import functional

__all__ = [
    "binary_gan_loss",
    "centre_pair_mining_loss",
    "contrastive_loss",
    "discriminative_centre_loss",
    "hard_triplet_loss",
    "kl_divergence",
    "least_squares_gan_loss",
    "masked_l1_loss",
    "modality_shared_loss",
    "top_ranking_losses",
    "weighted_triplet_loss",
    "widened",
]


def widened(x: Tensor) -> Tensor:
    """Convert a 16-bit tensor to float32, and leave a wider one as it is.

    Example:
        >>> widened(torch.ones(1, dtype=torch.bfloat16)).dtype
        torch.float32
    """
    return x.to(torch.promote_types(x.dtype, torch.float32))


def _distance(a: Tensor, b: Tensor) -> Tensor:
    return (a - b).square().sum(dim=-1).clamp(min=1e-12).sqrt()  # the root's slope is infinite at zero


def _all_distances(a: Tensor, b: Tensor) -> Tensor:
    """Return the distance from each row of `a` to each of `b`. In 16 bits, the small ones would be noise."""
    a, b = widened(a), widened(b)
    with torch.autocast(a.device.type, enabled=False):
        squares = a.square().sum(dim=-1)[..., None] + b.square().sum(dim=-1)[..., None, :] - 2 * a @ b.mT
    return squares.clamp(min=1e-12).sqrt()


def _diagonal_mask(size: int, like: Tensor) -> Tensor:
    return torch.eye(size, dtype=torch.bool, device=like.device)


def contrastive_loss(a: Tensor, b: Tensor, same: Tensor, margin: float = 0.5) -> Tensor:
    """Pull matching pairs together, and push the others at least `margin` apart.

    Args:
        a: (N, D) embeddings.
        b: (N, D) embeddings, each paired with the same row of `a`.
        same: (N,) booleans, true where a pair shows one identity.
        margin: The distance beyond which a mismatched pair costs nothing. The default suits unit vectors.

    Returns:
        Half the mean squared violation.

    Example:
        >>> contrastive_loss(torch.zeros(1, 2), torch.tensor([[0.0, 1.0]]), torch.tensor([True]))
        tensor(0.5000)
    """
    distance = _distance(a, b)
    return torch.where(same, distance, (margin - distance).relu()).square().mean() / 2


def top_ranking_losses(
    visible: Tensor, infrared: Tensor, labels: Tensor, margin: float = 0.5, intra_margin: float = 0.1
) -> tuple[Tensor, Tensor]:
    """Compute BDTR's bi-directional top-ranking loss (Ye et al. 2018), which mines the hardest negative.

    Args:
        visible: (N, D) unit embeddings.
        infrared: (N, D) unit embeddings. Row i of both modalities shows `labels[i]`.
        labels: (N,) identities.
        margin: How much nearer than the hardest negative an anchor's positive should be.
        intra_margin: How far apart that positive and that negative should be.

    Returns:
        The cross-modality and the intra-modality term, each summed over both directions.
    """
    cross, intra = [], []
    for anchors, others in ((visible, infrared), (infrared, visible)):
        distances = _distance(anchors[:, None], others[None])
        to_hardest, hardest = distances.masked_fill(labels[:, None] == labels, torch.inf).min(dim=1)
        cross.append((margin + distances.diagonal() - to_hardest).relu().mean())
        intra.append((intra_margin - _distance(others, others[hardest])).relu().mean())
    return cross[0] + cross[1], intra[0] + intra[1]


def weighted_triplet_loss(
    features: Tensor, labels: Tensor, squared: bool = False, epsilon: float = 0
) -> Tensor:
    """Compute AGW's weighted regularised triplet loss, in which far positives and near negatives weigh most.

    Args:
        features: (N, D) embeddings.
        labels: (N,) identities, of which there must be at least two.
        squared: Square the gap between positive and negative distances, keeping its sign, as CAJ does.
        epsilon: Added to the sum that divides the weights. At 0 they are a softmax. AGW's and CAJ's code adds
            1e-6, so that negatives lose their weight, and are not pushed away, beyond a distance of about 15.

    Returns:
        The mean loss over all anchors.
    """
    distances = _all_distances(features, features)
    same = labels[:, None] == labels
    positive, negative = distances.masked_fill(~same, -torch.inf), (-distances).masked_fill(same, -torch.inf)
    if epsilon:  # the authors shift the positives by their largest, and leave the negatives unshifted
        powers = torch.stack([positive - positive.amax(dim=1, keepdim=True), negative]).exp()
        positive, negative = powers / (powers.sum(dim=2, keepdim=True) + epsilon)
    else:
        positive, negative = positive.softmax(dim=1), negative.softmax(dim=1)
    gap = ((positive - negative) * distances).sum(dim=1)
    return functional.softplus(gap.sign() * gap.square().clamp(max=88) if squared else gap).mean()


def hard_triplet_loss(features: Tensor, labels: Tensor, margin: float = 0.3) -> Tensor:
    """Compute the batch-hard triplet loss (Hermans et al. 2017).

    Args:
        features: (N, D) embeddings.
        labels: (N,) identities, of which there must be at least two.
        margin: How much nearer than its nearest negative an anchor's farthest positive should be.

    Returns:
        The mean violation over all anchors.

    Example:
        >>> hard_triplet_loss(torch.tensor([[0.0], [2], [3], [5]]), torch.tensor([0, 0, 1, 1]), margin=0)
        tensor(0.5000)
    """
    distances = _all_distances(features, features)
    same = labels[:, None] == labels
    farthest = distances.masked_fill(~same, -torch.inf).amax(dim=1)
    nearest = distances.masked_fill(same, torch.inf).amin(dim=1)
    return (farthest - nearest + margin).relu().mean()


def centre_pair_mining_loss(original: Tensor, generated: Tensor, margin: float = 0.2) -> Tensor:
    """Compute DEEN's centre-guided pair mining loss (Zhang and Wang 2023).

    A person's generated centre should be nearer to their original centre in the other modality than to that
    in its own. It should also be nearer than people's centres, original or generated, are to each other.

    Args:
        original: (2, P, K, D) embeddings: both modalities of P people, with K images each.
        generated: The embeddings that one branch made from those, in the same shape.
        margin: By how much it should be nearer.

    Returns:
        The mean over people and modalities.
    """
    original, generated = widened(original).mean(dim=2), widened(generated).mean(dim=2)
    across = _distance(generated, original.flip(0)) + margin
    loss = (across - _distance(generated, original).detach()).relu()
    oneself = _diagonal_mask(original.shape[1], original)
    for centres in (original, generated):
        nearest = _all_distances(centres, centres).masked_fill(oneself, torch.inf).amin(dim=2)
        loss = loss + (across - nearest).relu() / 2
    return loss.mean()


def modality_shared_loss(features: Tensor) -> Tensor:
    """Compute PMT's modality-shared enhancement loss (Lu et al. 2023).

    An image should be as near to its person's images in the other modality as to those in its own.

    Args:
        features: (2, P, K, D) embeddings: both modalities of P people, with K images each. If K is 1, the
            distance within a modality is taken to be 0.

    Returns:
        The mean squared difference between those two mean distances.
    """
    images = features.shape[2]
    within = _all_distances(features, features).masked_fill(_diagonal_mask(images, features), 0)
    across = _all_distances(features, features.flip(0))
    return (across.mean(dim=3) - within.sum(dim=3) / max(images - 1, 1)).square().mean()


def discriminative_centre_loss(features: Tensor) -> Tensor:
    """Compute PMT's discriminative centre loss (Lu et al. 2023).

    Args:
        features: (2, P, K, D) embeddings: both modalities of P people, with K images each.

    Returns:
        The mean distance from a person's centre to their own images, divided by that to the images of others
        which are nearer than the average of those.
    """
    people = widened(features).transpose(0, 1).flatten(1, 2)
    count, images = people.shape[:2]
    distances = _all_distances(people.mean(dim=1), people.flatten(0, 1))
    same = _diagonal_mask(count, people).repeat_interleave(images, dim=1)
    near = ~same & (distances <= _mean_where(distances, ~same)[:, None])
    return _mean_where(distances, same).mean() / _mean_where(distances, near).mean()


def _mean_where(rows: Tensor, chosen: Tensor) -> Tensor:
    return (rows * chosen).sum(dim=1) / chosen.sum(dim=1).clamp(min=1)


def least_squares_gan_loss(scores: tuple[Tensor, ...], target: float) -> Tensor:
    """Compute the least-squares GAN loss, summed over a discriminator's scales.

    Args:
        scores: The discriminator's output at each scale.
        target: 1 for real, or 0 for fake.
    """
    return torch.stack([(score.float() - target).square().mean() for score in scores]).sum()


def binary_gan_loss(scores: Tensor, target: float) -> Tensor:
    """Compute the original GAN loss, which is binary cross-entropy.

    Args:
        scores: The discriminator's logits.
        target: 1 for real, or 0 for fake.
    """
    scores = scores.float()
    return functional.binary_cross_entropy_with_logits(scores, torch.full_like(scores, target))


def kl_divergence(mean: Tensor, log_variance: Tensor) -> Tensor:
    """Compute the mean KL divergence of diagonal Gaussians from the standard normal distribution.

    Args:
        mean: (N, D) means.
        log_variance: (N, D) logarithms of the variances.
    """
    return -0.5 * (1 + log_variance - mean.square() - log_variance.exp()).sum(dim=1).mean()


def masked_l1_loss(a: Tensor, b: Tensor, present: Tensor) -> Tensor:
    """Compute the mean absolute difference of `a` and `b` where `present` is true, or 0 if it never is."""
    return ((a - b).abs() * present).sum() / present.sum().clamp(min=1)
