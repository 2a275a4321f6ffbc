"""The clusters as CSV, in llvm-exegesis's layout."""

import csv
import io

from exegesis.analysis.clustering import Clustering
from exegesis.isa.scheduling import SchedulingModel, class_name
from exegesis.results.spreadsheet import as_cell


def format_clusters(clustering: Clustering, model: SchedulingModel | None) -> str:
    """Return a row for each clustered record, with two blank lines after each cluster."""
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow(["cluster_id", "opcode_name", "config", "sched_class", *map(as_cell, clustering.keys)])
    for number, cluster in enumerate(clustering.clusters):
        for record in cluster.records:
            sched_class = class_name(model.class_of(record.instructions[0])) if model else ""
            # The writer quotes a line feed, but not a lone carriage return.
            config = as_cell(record.config.replace("\r", "\n"))
            values = [f"{entry.value:.2f}" for entry in record.measurements]
            writer.writerow([number, record.opcode_name, config, sched_class, *values])
        output.write("\n\n")
    return output.getvalue()
