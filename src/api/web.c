#include "api/web.h"

#include <string.h>

#include "base/cleanup.h"

#define SCRIPT "text/javascript; charset=utf-8"

extern const char index_html[], style_css[], icon_svg[], openapi_yaml[];
extern const char app_js[], calls_js[], charts_js[], dom_js[], format_js[];
extern const char jobs_js[], nodes_js[], overview_js[], policies_js[], queue_js[], space_js[];

static const struct web_asset assets[] = {
    {"index.html", "text/html; charset=utf-8", index_html},
    {"style.css", "text/css; charset=utf-8", style_css},
    {"icon.svg", "image/svg+xml", icon_svg},
    {"openapi.yaml", "application/yaml", openapi_yaml},
    {"app.js", SCRIPT, app_js},
    {"calls.js", SCRIPT, calls_js},
    {"charts.js", SCRIPT, charts_js},
    {"dom.js", SCRIPT, dom_js},
    {"format.js", SCRIPT, format_js},
    {"jobs.js", SCRIPT, jobs_js},
    {"nodes.js", SCRIPT, nodes_js},
    {"overview.js", SCRIPT, overview_js},
    {"policies.js", SCRIPT, policies_js},
    {"queue.js", SCRIPT, queue_js},
    {"space.js", SCRIPT, space_js},
};

const struct web_asset *web_find(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(assets); i++)
        if (strcmp(name, assets[i].name) == 0)
            return &assets[i];
    return NULL;
}
