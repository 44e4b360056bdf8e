"""What the page can ask for. No request names a file but one of the page's own."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from starlette.background import BackgroundTask
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from counterflow.drawing.sheets import draw_sheet
from counterflow.media.windows import pick_frames
from counterflow.tracks.formats import FORMATS
from counterflow.utils.errors import InputError
from counterflow.viewer.frames import Frames, as_jpeg
from counterflow.viewer.workbench import LOADING, Workbench

MAX_BINS, MAX_FRAMES = 8192, 256
PROBE_GAP = 3  # frames


def make_routes(bench: Workbench) -> list[BaseRoute]:
    video, frames = bench.video, Frames(bench.video)
    commands: dict[str, Callable[..., object]] = {
        call.__name__: call for call in (bench.add, bench.pin, bench.rename, bench.remove, bench.travel, bench.pause)
    }

    def about(_: Request) -> Response:
        facts = {"name": Path(video.name).name, "width": video.width, "height": video.height}
        formats = {name: [one.title, one.suffix] for name, one in FORMATS.items()}
        return JSONResponse(facts | {"hasClock": bool(video.fps), "work": bench.store.path.name, "formats": formats})

    def times(_: Request) -> Response:
        return Response(video.times().astype("<f8").tobytes())

    def frame(request: Request) -> Response:
        return Response(frames.jpeg(request.path_params["number"]), media_type="image/jpeg")

    def status(request: Request) -> Response:
        return JSONResponse(bench.status(int(request.query_params.get("revision", -1))))

    def tracks(request: Request) -> Response:
        """float32 [T,N,4]: x, y, the state and the expected error."""
        first, stop = request.path_params["first"], request.path_params["stop"]
        revision, found = bench.window(first, min(stop, first + MAX_FRAMES))
        table = np.dstack([found.xy, bench.states(found), found.error]).astype("<f4")
        return Response(table.tobytes(), headers={"Revision": str(revision)})

    def timeline(request: Request) -> Response:
        bins = min(max(1, request.path_params["bins"]), MAX_BINS)
        return Response(b"".join(bench.timeline(id_, bins).tobytes() for id_ in _ids(request)))

    def doubt(request: Request) -> Response:
        ids, direction = _ids(request) or list(bench.document.points), int(request.query_params["direction"])
        return JSONResponse(bench.next_doubt(ids, request.path_params["number"], direction))

    def counterfactual(request: Request) -> Response:
        with LOADING:
            from counterflow.catalog import load_counterfactual
            from counterflow.devices import inference
            from counterflow.jobs.figures import counterfactual_panels

        source, last = request.path_params["number"], video.count_frames() - 1
        found = bench.track(request.path_params["id"]).at(min(source, last))
        if not found.visible:
            raise InputError("The point is not visible on this frame.")
        target = min(source + PROBE_GAP, last) if source < last else max(source - PROBE_GAP, 0)
        pair = pick_frames(video, sorted([source, target]), (video.width, video.height))
        first, second = pair if source < target else pair[::-1]
        model = load_counterfactual("cwm-small", bench.device)
        with inference(model.device):
            panels = counterfactual_panels("", model, first, second, found.xy.tolist())
        captions = f"Frame {source}, probed", f"Revealed of {target}"
        panels[:2] = (panel._replace(caption=caption) for panel, caption in zip(panels, captions, strict=False))
        return Response(as_jpeg(draw_sheet([panels[at : at + 2] for at in (0, 2, 4)], 170)), media_type="image/jpeg")

    def export(request: Request) -> Response:
        name, scratch = request.path_params["format"], tempfile.TemporaryDirectory()
        path = Path(scratch.name, f"tracks{FORMATS[name].suffix}")
        FORMATS[name].write(path, bench.tracks())
        return FileResponse(path, filename=path.name, background=BackgroundTask(scratch.cleanup))

    async def command(request: Request) -> Response:
        return JSONResponse(await run_in_threadpool(commands[request.path_params["name"]], **await request.json()))

    return [
        Route("/api/about", about),
        Route("/api/times", times),
        Route("/api/frame/{number:int}", frame),
        Route("/api/status", status),
        Route("/api/tracks/{first:int}/{stop:int}", tracks),
        Route("/api/timeline/{bins:int}", timeline),
        Route("/api/doubt/{number:int}", doubt),
        Route("/api/counterfactual/{id:int}/{number:int}", counterfactual),
        Route("/api/export/{format}", export),
        Route("/api/do/{name}", command, methods=["POST"]),
        Mount("/", StaticFiles(directory=Path(__file__).parent / "page", html=True)),
    ]


def _ids(request: Request) -> list[int]:
    return [int(id_) for id_ in request.query_params.getlist("id")]
