"""The heading that each option stands under, in --help and in the man pages."""

from typing import Self

import click

COMMON, UNPLACED = "Common options", "Other options"

# A command's own headings come first, and take their options away from the shared ones.
_OWN = {
    "mask": {
        COMMON: "--kind --shape --rate --acceleration --seed --output --force",
        "Details of the mask": "--center-fraction --spread --phase-axis",
    },
    "undersample": {
        COMMON: "--output --kind --rate --acceleration --mask --noise --phase --slices --force",
        "Details of the sampling": "--center-fraction --spread --phase-axis --seed",
    },
    "reconstruct": {COMMON: "--output --method --max-gain --slices --force"},
    "calibrate": {COMMON: "--output --slices --force"},
    "train": {
        COMMON: "--output --parseval --max-gain --init --minutes --val --resume --force",
        "The network": "--arch --preset --dial --stages --width --kernel-size --scales --depth "
        "--lambda --beta",
        "Optimisation": "--steps --epochs --loss --vgg --optimizer --learning-rate --batch-size "
        "--mixed-precision",
        "Training examples": "--kind --rate --acceleration --center-fraction --spread "
        "--phase-axis --noise --coil-share --seed",
        "Defences": "--adversarial --jacobian-penalty --weight-decay --input-noise",
    },
    "attack": {
        COMMON: "--method --max-gain --budget --slices --output --report --force",
        "The search": "--steps --objective --region --transfer-to --fail-above --algorithm --seed",
        "With --algorithm thesis": "--optimizer --step-size --lambda --tau --momentum "
        "--variance-decay",
    },
    "lipschitz": {
        COMMON: "--method --max-gain --scan --output --report --force",
        "The search, with --scan": "--slices --budget --steps --fail-above --seed",
    },
    "audit": {
        COMMON: "--method --max-gain --slices --report --summary --output --force",
        "The search": "--budget --steps --objective --region --fail-above --seed",
    },
    "score": {COMMON: "--reference --reference-key --slices --fit-scale --csv --force"},
    "info": {COMMON: "--json --csv --force"},
    "demo": {
        COMMON: "--output --method --max-gain --slices --force",
        "The search": "--steps --seed",
    },
}
_SHARED = {
    "Output files": "--format --complex --skip-existing --csv",
    "Pictures": "--window --rotate",
    "Undersampling a full scan": "--kind --rate --acceleration --mask --center-fraction --spread "
    "--phase-axis --noise --phase --seed",
    "Coils": "--maps --coils --whiten",
    "Radial and spiral scans": "--trajectory --spokes --shape --density-weights",
    "Reading the input": "--key --axes --domain --slice-axis --recentre",
    "Many files": "--null --shard",
    "Hardware": "--device --jobs",
    "Messages": "--json --quiet --debug --help",
}


class CommandWithHeadings(click.Command):
    """A command whose help groups its options, with the common ones first."""

    @classmethod
    def of(cls, command: click.Command) -> Self:
        return cls(
            command.name, callback=command.callback, params=command.params, help=command.help
        )

    def sections(self, ctx: click.Context) -> dict[str, list[click.Option]]:
        """Every option, once, under the first heading that names it."""
        options = [param for param in self.get_params(ctx) if isinstance(param, click.Option)]
        sections: dict[str, list[click.Option]] = {}
        for heading, flags in (*_OWN.get(str(self.name), {}).items(), *_SHARED.items()):
            for flag in flags.split():
                if option := next((each for each in options if flag in each.opts), None):
                    options.remove(option)
                    sections.setdefault(heading, []).append(option)
        return sections | {UNPLACED: options} if options else sections

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, options in self.sections(ctx).items():
            with formatter.section(heading):
                formatter.write_dl(filter(None, (each.get_help_record(ctx) for each in options)))
