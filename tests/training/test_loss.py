"""The defences, DAGAN's losses, mixed precision, and batches that do not fit in memory."""

import numpy as np
import pytest
from skimage.metrics import structural_similarity

import parsrecon
from parsrecon import Dagan, Defences, Lista, UNet
from parsrecon.backend.arrays import times
from parsrecon.backend.runtime import single_precision, tensorflow
from parsrecon.errors import InputError
from parsrecon.networks.architecture import Model
from parsrecon.training.dataset import phantom_slices
from parsrecon.training.examples import Examples
from parsrecon.training.gan import GanLoss, discriminator_weights
from parsrecon.training.loop import fit
from parsrecon.training.loss import TrainingLoss, absolute_error, dissimilarity
from parsrecon.training.replicas import Replicas
from parsrecon.training.settings import TrainSettings
from parsrecon.training.step import Trainer
from tests.samples import random_complex
from tests.training.test_training import LINES, TINY


@pytest.fixture
def batch():
    return Examples(phantom_slices(2), LINES).draw(0, range(4))


def result(architecture, batch, **settings):
    weights = architecture.initial_weights(np.random.default_rng(0))
    objective = TrainingLoss(architecture, TrainSettings(**settings))
    return objective(*single_precision((weights, batch)), {})


def test_the_training_attack_finds_the_most_amplified_samples(batch):
    tensors, gains = single_precision(batch), np.ones((32, 256), np.float32)
    gains[:4] = 9

    def amplify(kspace):
        return times(kspace, gains)

    attacked = Defences(adversarial=0.02).attacked(
        amplify, tensors.kspace, amplify(tensors.kspace), tensors
    )
    change = np.asarray(attacked)[0] - batch.kspace[0]
    assert np.linalg.norm(change) / np.linalg.norm(batch.kspace[0]) == pytest.approx(0.02, rel=1e-3)
    assert np.linalg.norm(gains * change) / np.linalg.norm(change) > 8.9
    penalty = Defences(jacobian_penalty=2).jacobian_term(
        amplify, tensors.kspace, amplify(tensors.kspace), tensors
    )
    assert float(penalty) == pytest.approx(2 * np.mean(gains**2), rel=0.1)


def test_input_noise_is_on_the_sampled_points_of_the_data_alone(batch):
    noise = Defences(input_noise=0.05).noisy(batch) - batch.kspace
    assert np.linalg.norm(noise[1]) / np.linalg.norm(batch.kspace[1]) == pytest.approx(
        0.05, rel=1e-3
    )
    assert not (noise * (1 - batch.acquisition.mask)).any()


@pytest.mark.parametrize("architecture", [TINY, UNet(depth=1, width=2), Lista(stages=2, width=2)])
def test_each_defence_changes_what_is_learned(architecture, batch):
    plain = result(architecture, batch)
    name = next(name for name in sorted(plain.gradients) if name.endswith("kernel"))
    for defence in vars(Defences()):
        defended = result(architecture, batch, defences=Defences(**{defence: 0.2}))
        assert defended.loss > plain.loss
        assert np.isfinite(defended.gradients[name]).all()
        assert not np.array_equal(defended.gradients[name], plain.gradients[name])


def test_the_losses_are_those_of_independent_references(batch, rng):
    target = batch.target[:2]
    images = target + 0.1 * random_complex(rng, *target.shape).astype(np.complex64)
    pairs = list(zip(np.abs(images[:, 0]), np.abs(target[:, 0]), strict=True))
    similarity = np.mean([structural_similarity(a, b, data_range=b.max()) for a, b in pairs])
    tensors = single_precision((images, target))
    assert float(dissimilarity(*tensors)) == pytest.approx(1 - similarity, rel=1e-3)
    assert float(absolute_error(*tensors)) == pytest.approx(np.abs(np.diff(pairs, axis=1)).mean())


@pytest.mark.parametrize("loss", ["l1", "ssim"])
def test_each_loss_falls_along_its_gradient(batch, loss):
    objective = TrainingLoss(TINY, TrainSettings(loss=loss))
    weights, tensors = single_precision((TINY.initial_weights(np.random.default_rng(0)), batch))
    first = objective(weights, tensors, {})
    moved = {name: value - 0.02 * first.gradients[name] for name, value in weights.items()}
    assert 0 < objective(moved, tensors, {}).loss < first.loss != result(TINY, batch).loss


def test_mixed_precision_is_close_to_single(batch):
    single, mixed = (result(TINY, batch, mixed_precision=flag).gradients for flag in (False, True))
    found, expected = (side["stage1.conv1.kernel"].numpy() for side in (mixed, single))
    assert found.dtype == np.float32
    assert 0 < np.linalg.norm(found - expected) < 0.05 * np.linalg.norm(expected)


def test_a_batch_too_large_for_memory_is_learned_in_pieces(batch, rng):
    model = Model(TINY, TINY.initial_weights(rng))
    whole, short = (
        Trainer(model, TrainSettings(optimizer="sgd"), Replicas("cpu")) for _ in range(2)
    )
    gradient_of, sizes, room = short._gradient(True), [], 1

    def gradient_within_memory(shared, part):
        sizes.append(len(part.kspace))
        if len(part.kspace) > room:
            raise tensorflow().errors.ResourceExhaustedError(None, None, "out of memory")
        return gradient_of(shared, part)

    # As on a GPU, which takes a batch whole.
    short._gradient, short._is_threaded = lambda _: gradient_within_memory, False
    for _ in range(2):
        assert short.step([batch], 0.1, {}) == pytest.approx(whole.step([batch], 0.1, {}), rel=1e-5)
    assert sizes == [4, 2] + [1] * 8
    room = 0
    with pytest.raises(InputError, match="memory is too small"):
        short.step([batch], 0.1, {})


def test_the_perceptual_term_takes_a_keras_weights_file(batch, rng, tmp_path):
    path = str(tmp_path / "vgg.weights.h5")
    tensorflow().keras.applications.VGG16(include_top=False, weights=None).save_weights(path)
    weights, target = single_precision((discriminator_weights(2, rng), batch.target[:1, ..., :32]))
    without, with_vgg = GanLoss(None), GanLoss(path)
    assert with_vgg(weights, target, target)[0] == without(weights, target, target)[0]
    assert with_vgg(weights, 0 * target, target)[0] > without(weights, 0 * target, target)[0]
    with pytest.raises(InputError, match="cannot load VGG16"):
        GanLoss(str(tmp_path / "missing.h5"))


@pytest.mark.slow
def test_a_gan_resumes_with_its_discriminator_and_saves_only_its_generator(tmp_path):
    slices, settings = phantom_slices(3), TrainSettings(steps=4, sampling=LINES, batch_size=2)
    arguments = (Dagan(depth=2, width=2), slices[1:], slices[:1])
    unbroken = fit(*arguments, tmp_path / "a.h5", settings).model

    def interrupt(progress):
        if progress.steps == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit(*arguments, tmp_path / "b.h5", settings, on_step=interrupt)
    fit(*arguments, tmp_path / "b.h5", settings, resume=True)
    resumed = parsrecon.load_model(tmp_path / "b.h5")
    assert resumed.weights["down2.variance"].tolist() != [1] * 4
    for name, value in unbroken.weights.items():
        np.testing.assert_allclose(resumed.weights[name], value, atol=1e-7)
