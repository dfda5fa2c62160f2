module redial

go 1.24
