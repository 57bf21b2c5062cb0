"""Figure 2.3 of the thesis: four masks at 20%, and the Shepp-Logan phantom under each adjoint."""

from experiment import experiment, gallery, table
from matplotlib.figure import Figure
from skimage.data import shepp_logan_phantom
from skimage.transform import resize

import parsrecon


@experiment
def main(quick: bool) -> Figure:
    phantom = resize(shepp_logan_phantom(), (64, 64) if quick else (256, 256))
    full, masks, images, rows = parsrecon.Scan.of_images(phantom[None]), {}, {}, []
    for kind in ("uniform", "gaussian", "radial", "level"):
        masks[kind] = parsrecon.make_mask(kind, phantom.shape, rate=0.2)
        image = parsrecon.reconstruct(parsrecon.undersample(full, masks[kind]), "zero-filled")
        psnr = parsrecon.score(image, phantom[None]).psnr
        images[f"{kind}: {psnr:.1f} dB"] = image[0]
        rows.append((kind, 0.2, masks[kind].mean(), psnr))
    table(("Mask", "Thesis: rate", "Ours: rate", "Ours: PSNR"), *rows)
    return gallery(masks, images)


if __name__ == "__main__":
    main()
